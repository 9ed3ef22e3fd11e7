//! A running `lintel serve`.

use std::fs::File;
use std::process::{Child, Command};

use serde_json::{Value, json};

use super::{Folder, eventually, fetch, run, sum_of, tool, yaml};

pub struct Server<'a> {
    folder: &'a Folder,
    child: Child,
    pub address: String,
    metrics_address: String,
}

pub fn review(object: &str) -> Value {
    let request = json!({"uid": "u-1", "operation": "CREATE", "object": yaml(object), "userInfo": {"username": "ada"}});
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
}

impl<'a> Server<'a> {
    /// Starts it in `folder`, on free ports unless `arguments` say otherwise, and waits until it is
    /// ready.
    pub fn start(folder: &'a Folder, arguments: &str) -> Self {
        let mut command = folder.command(&format!("serve {arguments}"));
        command
            .env("LINTEL_LISTEN", "127.0.0.1:0")
            .env("LINTEL_METRICS_LISTEN", "127.0.0.1:0");
        let [stdout, stderr] =
            ["stdout", "log"].map(|name| File::create(folder.path(name)).unwrap());
        let child = command.stdout(stdout).stderr(stderr).spawn().unwrap();
        let mut server = Self {
            folder,
            child,
            address: String::new(),
            metrics_address: String::new(),
        };
        let ready = eventually("lintel to be ready", || {
            assert_eq!(
                server.child.try_wait().unwrap(),
                None,
                "{}",
                folder.read("log")
            );
            server.logged("ready").pop()
        });
        [server.address, server.metrics_address] =
            ["listen", "metrics"].map(|field| ready[field].as_str().unwrap().to_owned());
        server
    }

    /// The log lines whose message holds `words`.
    pub fn logged(&self, words: &str) -> Vec<Value> {
        let log = self.folder.read("log");
        let lines = log
            .split_inclusive('\n')
            .filter(|line| line.ends_with('\n'));
        let lines = lines.map(|line| {
            serde_json::from_str::<Value>(line).unwrap_or_else(|_| panic!("not JSON: {log}"))
        });
        lines
            .filter(|line| line["message"].as_str().unwrap().contains(words))
            .collect()
    }

    pub fn curl(&self, path: &str) -> Command {
        let mut curl = tool("curl");
        curl.current_dir(self.folder.root())
            .args(["-sS", "--cacert", "certs/ca.crt"])
            .arg(format!("https://{}{path}", self.address));
        curl
    }

    /// The HTTP status and the body.
    pub fn post(&self, path: &str, body: &str) -> (u16, String) {
        let output = run(
            self.curl(path).args([
                "--http1.1",
                "--data-binary",
                "@-",
                "--write-out",
                "%{http_code}",
            ]),
            body,
        )
        .ok();
        let (body, status) = output.split_at(output.len() - 3);
        (status.parse().unwrap(), body.into())
    }

    /// The `response` to a review.
    pub fn ask(&self, path: &str, review: &Value) -> Value {
        let (status, body) = self.post(path, &review.to_string());
        assert_eq!(status, 200, "{body}");
        serde_json::from_str::<Value>(&body).unwrap()["response"].take()
    }

    pub fn metric(&self, name: &str, labels: &[&str]) -> f64 {
        sum_of(
            &fetch(&format!("http://{}/metrics", self.metrics_address)).ok(),
            name,
            labels,
        )
    }

    pub fn terminate(&self) {
        run(
            Command::new("sh")
                .arg("-c")
                .arg(format!("kill -TERM {}", self.child.id())),
            "",
        )
        .ok();
    }

    pub fn assert_clean_exit(mut self) {
        let status = eventually("lintel to exit", || self.child.try_wait().unwrap());
        assert!(status.success(), "{}", self.folder.read("log"));
    }
}

/// Dropping it is a crash.
impl Drop for Server<'_> {
    fn drop(&mut self) {
        let _already_gone = self.child.kill().and_then(|()| self.child.wait());
        if std::thread::panicking() {
            eprintln!("{}", self.folder.read("log"));
        }
    }
}
