//! Kyverno's reports, against what a scan by lintel finds for the same objects.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use futures::future::try_join_all;
use lintel_engine::eval::{Engine, Mode, Request};
use lintel_engine::model::{Operation, PolicySet};
use lintel_engine::report;
use lintel_expr::EvalContext;
use lintel_expr::memory::Tenant;
use lintel_object::Fields;
use lintel_object::kinds::Gvk;
use serde_json::Value;
use tokio::sync::watch;

use super::{Preflight, Topic};
use crate::config::settings::Settings;
use crate::k8s::{Error, Pages};
use crate::lookups::{Outbound, Resolver};
use crate::reports::{LABEL, Subject};
use crate::telemetry::Metrics;

const KINDS: [(&str, &str); 4] = [
    ("wgpolicyk8s.io/v1alpha2", "PolicyReport"),
    ("wgpolicyk8s.io/v1alpha2", "ClusterPolicyReport"),
    ("openreports.io/v1alpha1", "Report"),
    ("openreports.io/v1alpha1", "ClusterReport"),
];
const AT_ONCE: usize = 8;

impl Preflight {
    /// Gives how many results were compared.
    pub(super) async fn verdicts(
        &mut self,
        set: &PolicySet,
        settings: Settings,
        metrics: Arc<Metrics>,
    ) -> anyhow::Result<usize> {
        let cluster = self.cluster.clone();
        let mut compared = 0;
        let resolver = Resolver::new(
            Some(cluster.clone()),
            Outbound::default(),
            watch::channel(settings.into()).1,
            metrics,
        );
        let set = set.for_scans();
        let discovery = cluster.discovery();
        for resource in KINDS
            .iter()
            .filter_map(|(api_version, kind)| discovery.find(Gvk::new(api_version, kind)))
        {
            let mut pages =
                Pages::new(resource, "").with_label_selector([LABEL.0, LABEL.1].join("="));
            while let Some(page) = pages
                .next(&cluster)
                .await
                .context("cannot list the reports")?
            {
                for reports in page.chunks(AT_ONCE) {
                    let results =
                        try_join_all(reports.iter().map(|it| self.results(it, &set, &resolver)))
                            .await?;
                    for (report, results) in reports.iter().zip(results) {
                        compared += results.len();
                        for (rule, [theirs, ours]) in results
                            .into_iter()
                            .filter(|(_, [theirs, ours])| theirs != ours)
                        {
                            // A rule that is skipped and one that does not apply come to the same.
                            let blocks = [&theirs, &ours]
                                .iter()
                                .any(|it| !matches!(it.as_str(), "" | "skip"));
                            let [theirs, ours] = [&theirs, &ours]
                                .map(|it| if it.is_empty() { "nothing" } else { it });
                            let message =
                                format!("{rule}: Kyverno reports {theirs}, and lintel {ours}");
                            self.note(
                                Topic::Verdict,
                                blocks,
                                Subject::of_report(report).id,
                                message,
                            );
                        }
                    }
                }
            }
        }
        Ok(compared)
    }

    /// By rule: Kyverno's result and lintel's, each empty where there is none.
    async fn results(
        &self,
        stored: &Value,
        set: &PolicySet,
        resolver: &Resolver,
    ) -> anyhow::Result<BTreeMap<String, [String; 2]>> {
        let subject = Subject::of_report(stored);
        let mut results = BTreeMap::<_, [String; 2]>::new();
        let object = match self.cluster.get(&subject.id).await {
            Err(Error::UnknownKind(_)) => None,
            found => found.with_context(|| format!("cannot read {}", subject.id))?,
        };
        let written = object
            .filter(|it| it.uid() == subject.uid)
            .map(|it| self.cluster.synthetic_request(&it, Operation::Create))
            .unwrap_or_default();
        let Some(request) = Request::new(&written) else {
            return Ok(results);
        };
        let evaluate = |cx: &EvalContext| {
            Engine {
                set,
                cx,
                mode: Mode::Trigger,
            }
            .scan(&request)
        };
        let mut cx =
            resolver.eval_context(Tenant::Cluster, Instant::now(), Duration::from_secs(60));
        let findings = resolver.resolve(&mut cx, evaluate).await;

        let name = |result: &Value| {
            report::key(result)
                .get(..2)
                .unwrap_or_default()
                .join("/")
                .trim_end_matches('/')
                .to_owned()
        };
        let is_comparable = |it: &&Value| {
            report::rule_of(set, it, subject.kind())
                .is_some_and(|(policy, rule)| policy.scans_with(rule))
        };
        for theirs in stored.list(&["results"]).iter().filter(is_comparable) {
            results.entry(name(theirs)).or_default()[0] = theirs.text(&["result"]).into();
        }
        for ours in findings
            .iter()
            .map(|finding| report::result(finding, cx.now))
        {
            results.entry(name(&ours)).or_default()[1] = ours.text(&["result"]).into();
        }
        Ok(results)
    }
}
