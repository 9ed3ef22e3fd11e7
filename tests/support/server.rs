//! Runs `lintel serve` as a child process.

use std::fs::File;
use std::process::{Child, Command};

use serde_json::Value;

use super::{Folder, http_get, kill, run, sum_metric, tool, wait_for};

/// A running `lintel serve`. It writes the files `stdout` and `log` in its folder. Dropping it
/// kills the process, like a crash.
pub struct Server<'a> {
    folder: &'a Folder,
    child: Child,
    pub address: String,
    metrics_address: String,
}

impl<'a> Server<'a> {
    /// Starts the server and waits until it is ready. It listens on free ports, unless `arguments`
    /// name others.
    pub fn start(folder: &'a Folder, arguments: &str) -> Self {
        let child = folder
            .lintel_command(&format!("serve {arguments}"))
            .env("LINTEL_LISTEN", "127.0.0.1:0")
            .env("LINTEL_METRICS_LISTEN", "127.0.0.1:0")
            .stdout(File::create(folder.path("stdout")).unwrap())
            .stderr(File::create(folder.path("log")).unwrap())
            .spawn()
            .unwrap();
        let mut server = Self {
            folder,
            child,
            address: String::new(),
            metrics_address: String::new(),
        };

        let ready = wait_for("lintel to be ready", || {
            assert_eq!(server.child.try_wait().unwrap(), None, "lintel exited");
            server.log_entries("ready").pop()
        });
        server.address = ready["listen"].as_str().unwrap().to_owned();
        server.metrics_address = ready["metrics"].as_str().unwrap().to_owned();
        server
    }

    /// Returns the log entries whose message contains `text`.
    pub fn log_entries(&self, text: &str) -> Vec<Value> {
        let log = self.folder.read("log");
        log.split_inclusive('\n')
            .filter(|line| line.ends_with('\n'))
            .map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}")))
            .filter(|entry: &Value| entry["message"].as_str().unwrap().contains(text))
            .collect()
    }

    /// Returns a curl command for a path, which trusts the server's own CA.
    pub fn curl(&self, path: &str) -> Command {
        let mut curl = tool("curl");
        curl.current_dir(self.folder.root())
            .args(["-sS", "--cacert", "certs/ca.crt"])
            .arg(format!("https://{}{path}", self.address));
        curl
    }

    /// Returns the HTTP status and the body of the response.
    pub fn post(&self, path: &str, body: &str) -> (u16, String) {
        let mut curl = self.curl(path);
        curl.args(["--http1.1", "--data-binary", "@-"])
            .args(["--write-out", "%{http_code}"]);
        let output = run(&mut curl, body).success();
        let (body, status) = output.split_at(output.len() - 3);
        (status.parse().unwrap(), body.to_owned())
    }

    /// Sends an AdmissionReview, and returns the `response` field of the answer.
    pub fn review(&self, path: &str, review: &Value) -> Value {
        let (status, body) = self.post(path, &review.to_string());
        assert_eq!(status, 200, "{body}");
        serde_json::from_str::<Value>(&body).unwrap()["response"].take()
    }

    /// Sends an AdmissionReview, and returns whether the request is allowed.
    pub fn allows(&self, path: &str, review: &Value) -> bool {
        self.review(path, review)["allowed"].as_bool().unwrap()
    }

    /// Sends an AdmissionReview that must be denied, and returns the message.
    #[track_caller]
    pub fn denial(&self, path: &str, review: &Value) -> String {
        let response = self.review(path, review);
        assert_eq!(response["allowed"], false, "{response}");
        response["status"]["message"].as_str().unwrap().to_owned()
    }

    pub fn metric(&self, name: &str, labels: &[&str]) -> f64 {
        let metrics = http_get(&self.metrics_address, "/metrics").unwrap();
        sum_metric(&metrics, name, labels)
    }

    pub fn terminate(&self) {
        kill("TERM", self.child.id());
    }

    pub fn assert_clean_exit(mut self) {
        let status = wait_for("lintel to exit", || self.child.try_wait().unwrap());
        assert!(status.success(), "{status}");
    }
}

impl Drop for Server<'_> {
    fn drop(&mut self) {
        // Both calls fail harmlessly if the process has already exited.
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("{}", self.folder.read("log"));
        }
    }
}
