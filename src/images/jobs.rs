//! Runs the work of image lookups, once for all who ask for it at the same time.
//!
//! Jobs have threads of their own, so hashing and signature checks never delay a review. A job goes
//! on when its request gives up, so that a retry finds the answer cached.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use lintel_expr::lookup::Found;
use lintel_expr::memory::Tenant;
use lintel_object::STACK_SIZE;
use lintel_object::image::oci::Failure;
use lintel_registry::Fingerprint;
use tokio::runtime::{Handle, Runtime};
use tokio::sync::oneshot;

use super::unavailable;
use crate::k8s::Locked;
use crate::lookups::{FairSemaphore, OwnedPermit};

const MAX_JOBS: usize = 128;
const MAX_JOBS_PER_TENANT: usize = 32;
const JOB_TIMEOUT: Duration = Duration::from_secs(60);
const THREADS: usize = 2;

pub type Outcome = Result<Found, Failure>;
type Running = Arc<Locked<HashMap<Fingerprint, Job>>>;

#[derive(Clone)]
struct Job {
    tenant: Tenant,
    outcome: Shared<oneshot::Receiver<Outcome>>,
}

pub struct Jobs {
    /// It is taken only when the jobs are dropped.
    runtime: Option<Runtime>,
    handle: Handle,
    turns: FairSemaphore,
    running: Running,
}

impl Jobs {
    pub fn start() -> Result<Self, Failure> {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(THREADS)
            .thread_name("images")
            .thread_stack_size(STACK_SIZE)
            .enable_all()
            .build()
            .map_err(|error| unavailable(format!("cannot start the image threads: {error}")))?;
        Ok(Self {
            handle: runtime.handle().clone(),
            runtime: Some(runtime),
            turns: FairSemaphore::new(MAX_JOBS, MAX_JOBS_PER_TENANT),
            running: Running::default(),
        })
    }

    pub fn handle(&self) -> &Handle {
        &self.handle
    }

    /// Gives the outcome of the running job with this key, or else of a new one that does `work`.
    pub async fn run(
        &self,
        key: Fingerprint,
        tenant: &Tenant,
        work: impl Fn() -> BoxFuture<'static, Outcome>,
    ) -> Outcome {
        let job = self.join_or_start(key, tenant, &work).await;
        let is_own = job.tenant == *tenant;
        match job.wait().await {
            // The other tenant may merely have run out of its own memory.
            Err(Failure::Unavailable(_)) if !is_own => {
                let own_key = Fingerprint::of((key, tenant));
                let job = self.join_or_start(own_key, tenant, &work).await;
                job.wait().await
            }
            outcome => outcome,
        }
    }

    /// A job can be joined only once it has its turn, so nobody waits in another tenant's queue.
    async fn join_or_start(
        &self,
        key: Fingerprint,
        tenant: &Tenant,
        work: &impl Fn() -> BoxFuture<'static, Outcome>,
    ) -> Job {
        if let Some(job) = self.running.lock().get(&key) {
            return job.clone();
        }
        let permit = self.turns.enqueue(tenant).acquire_owned().await;

        let (sender, receiver) = oneshot::channel();
        let job = Job {
            tenant: tenant.clone(),
            outcome: receiver.shared(),
        };
        {
            let mut running = self.running.lock();
            if let Some(job) = running.get(&key) {
                return job.clone();
            }
            running.insert(key, job.clone());
        }
        let registration = Registration {
            running: self.running.clone(),
            key,
            _permit: permit,
        };
        let work = work();
        self.handle.spawn(async move {
            let outcome = tokio::time::timeout(JOB_TIMEOUT, work).await;
            // Whoever asks after seeing this outcome must get a new job.
            drop(registration);
            let _ = sender.send(outcome.unwrap_or_else(|_| {
                Err(unavailable(format!(
                    "the registry did not finish answering within {JOB_TIMEOUT:?}"
                )))
            }));
        });
        job
    }
}

impl Drop for Jobs {
    /// A plain drop of a runtime waits for its threads, which async code may not do.
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

impl Job {
    async fn wait(self) -> Outcome {
        let stopped = |_| {
            Err(unavailable(
                "the image lookup stopped before it had an answer",
            ))
        };
        self.outcome.await.unwrap_or_else(stopped)
    }
}

/// Frees a job's key and its turn, even if the job panics.
struct Registration {
    running: Running,
    key: Fingerprint,
    _permit: OwnedPermit,
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.running.lock().remove(&self.key);
    }
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};
    use std::sync::atomic::{AtomicUsize, Ordering};

    use futures::future::join_all;
    use tokio::sync::Semaphore;

    use super::*;

    fn tenant(namespace: &str) -> Tenant {
        Tenant::from_namespace(namespace)
    }

    fn succeed() -> BoxFuture<'static, Outcome> {
        ready(Ok(Found::default())).boxed()
    }

    /// Work that gives `outcome` once `gate` has a permit.
    fn behind(gate: &Arc<Semaphore>, outcome: Outcome) -> BoxFuture<'static, Outcome> {
        gate.clone().acquire_owned().map(|_| outcome).boxed()
    }

    #[tokio::test]
    async fn equal_work_runs_once_for_all_tenants_and_again_once_it_has_ended() {
        let jobs = Jobs::start().unwrap();
        let gate = Arc::new(Semaphore::new(0));
        let starts = AtomicUsize::new(0);
        let work = || {
            starts.fetch_add(1, Ordering::Relaxed);
            behind(&gate, Ok(Found::default()))
        };
        let tenants: Vec<_> = (0..200).map(|number| tenant(&number.to_string())).collect();
        let key = Fingerprint::of("image");

        let mut requests: Vec<_> = tenants
            .iter()
            .map(|tenant| Box::pin(jobs.run(key, tenant, work)))
            .collect();
        for request in &mut requests {
            assert!(request.now_or_never().is_none());
        }
        gate.add_permits(1);
        assert!(join_all(requests).await.iter().all(Result::is_ok));
        assert_eq!(starts.load(Ordering::Relaxed), 1);

        jobs.run(key, &tenants[0], work).await.unwrap();
        assert_eq!(starts.load(Ordering::Relaxed), 2);
    }

    #[tokio::test]
    async fn a_tenant_with_a_stuck_registry_delays_only_itself() {
        let jobs = Jobs::start().unwrap();
        let stuck = tenant("stuck");
        for number in 0..2 * MAX_JOBS {
            let request = jobs.run(Fingerprint::of(number), &stuck, || pending().boxed());
            assert!(tokio::task::unconstrained(request).now_or_never().is_none());
        }
        assert_eq!(jobs.running.lock().len(), MAX_JOBS_PER_TENANT);

        // Not even an image that the stuck tenant is queueing for has to wait.
        let key = Fingerprint::of("popular");
        let mut queued = Box::pin(jobs.run(key, &stuck, succeed));
        assert!((&mut queued).now_or_never().is_none());
        assert!(jobs.run(key, &tenant("other"), succeed).await.is_ok());
    }

    #[tokio::test]
    async fn an_error_of_another_tenants_job_is_not_taken_over() {
        let jobs = Jobs::start().unwrap();
        let gate = Arc::new(Semaphore::new(0));
        let key = Fingerprint::of("image");
        let tenants = [tenant("full"), tenant("other")];
        let fail = || behind(&gate, Err(unavailable("no memory")));

        let mut first = Box::pin(jobs.run(key, &tenants[0], fail));
        let mut second = Box::pin(jobs.run(key, &tenants[1], succeed));
        assert!((&mut first).now_or_never().is_none());
        assert!((&mut second).now_or_never().is_none());
        gate.add_permits(1);
        assert!(first.await.is_err());
        assert!(second.await.is_ok());
    }
}
