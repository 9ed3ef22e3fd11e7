//! A proxy between lintel and a real API server that injects faults.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::ControlPlane;
use crate::support::{Folder, Server, run, tool, wait_until};

const KUBECONFIG: &str = r#"
    current-context: relay
    clusters:
      - name: relay
        cluster:
          server: http://$ADDRESS
    contexts:
      - name: relay
        context:
          cluster: relay
"#;

/// A way in which the API server seems to misbehave.
#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    None,
    /// Every request gets a 429.
    Throttling,
    /// Every watch is told that its resource version is too old.
    ExpiredWatches,
    /// As when the API server has just started: discovery leaves out Kyverno's groups, and their
    /// paths get a 503.
    CrdsNotLoaded,
    /// The paths of `example.com` get a 404, whatever objects exist.
    GroupNotFound,
    /// A watch whose path or query contains this text opens, but never sends an event.
    SilentWatch(&'static str),
}

struct State {
    fault: Fault,
    connections: Vec<TcpStream>,
    /// The first line of each request since the fault was injected.
    request_lines: Vec<String>,
}

/// The proxy. It forwards to `kubectl proxy`, so it sees each request without TLS.
pub struct Relay {
    kubectl_proxy: Child,
    address: SocketAddr,
    state: Arc<Mutex<State>>,
}

impl Relay {
    pub fn start(cluster: &ControlPlane) -> Self {
        let mut kubectl_proxy = tool("kubectl")
            .args(["proxy", "--port=0", "--kubeconfig", &cluster.kubeconfig()])
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        // It prints "Starting to serve on ADDRESS".
        let mut greeting = String::new();
        BufReader::new(kubectl_proxy.stdout.as_mut().unwrap())
            .read_line(&mut greeting)
            .unwrap();
        let upstream = greeting.split_whitespace().last().unwrap();
        let upstream: SocketAddr = upstream.parse().unwrap();

        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let state = Arc::new(Mutex::new(State {
            fault: Fault::None,
            connections: Vec::new(),
            request_lines: Vec::new(),
        }));
        let relay = Self {
            kubectl_proxy,
            address: listener.local_addr().unwrap(),
            state: state.clone(),
        };
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let clone = client.try_clone().unwrap();
                state.lock().unwrap().connections.push(clone);
                let state = state.clone();
                std::thread::spawn(move || handle(client, upstream, &state));
            }
        });
        relay
    }

    /// Starts a lintel that reaches the cluster through this relay. Its kubeconfig is the file
    /// `relayed` in `folder`.
    pub fn start_lintel<'a>(&self, cluster: &ControlPlane, folder: &'a Folder) -> Server<'a> {
        let kubeconfig = KUBECONFIG.replace("$ADDRESS", &self.address.to_string());
        folder.write("relayed", &kubeconfig);
        let flags = cluster.serve_flags();
        Server::start(folder, &flags.replace(&cluster.kubeconfig(), "relayed"))
    }

    /// Applies a fault to new requests, and cuts every open connection.
    pub fn inject(&self, fault: Fault) {
        let mut state = self.state.lock().unwrap();
        state.fault = fault;
        state.request_lines.clear();
        for connection in state.connections.drain(..) {
            // This fails if the connection is already closed.
            let _ = connection.shutdown(Shutdown::Both);
        }
    }

    /// Forwards new requests again. A silent watch stays silent.
    pub fn forward_new_requests(&self) {
        self.state.lock().unwrap().fault = Fault::None;
    }

    /// Waits for a request, since the last `inject`, whose first line contains all of `parts`.
    #[track_caller]
    pub fn wait_for_request(&self, parts: &[&str]) {
        let matches = |line: &String| parts.iter().all(|part| line.contains(part));
        wait_until(&format!("a request with {parts:?}"), || {
            self.state.lock().unwrap().request_lines.iter().any(matches)
        });
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        // Both calls fail harmlessly if the process has already exited.
        let _ = self.kubectl_proxy.kill();
        let _ = self.kubectl_proxy.wait();
    }
}

fn handle(mut client: TcpStream, upstream: SocketAddr, state: &Mutex<State>) -> io::Result<()> {
    let mut reader = BufReader::new(client.try_clone()?);
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") && reader.read_line(&mut head)? > 0 {}

    let request_line = head.lines().next().unwrap_or_default();
    let path = request_line.split(' ').nth(1).unwrap_or_default();
    let group = path.split('/').nth(2).unwrap_or_default();
    let is_watch = path.contains("watch=true");
    let fault = {
        let mut state = state.lock().unwrap();
        state.request_lines.push(request_line.to_owned());
        state.fault
    };

    match fault {
        Fault::Throttling => respond(client, 429, &status(429, "TooManyRequests")),
        Fault::ExpiredWatches if is_watch => {
            let event = json!({"type": "ERROR", "object": status(410, "Expired")});
            respond(client, 200, &event)
        }
        Fault::GroupNotFound if path.starts_with("/apis/example.com/") => {
            let reason = "the server could not find the requested resource";
            respond(client, 404, &status(404, reason))
        }
        // The clone in `State::connections` keeps the connection open.
        Fault::SilentWatch(text) if is_watch && path.contains(text) => {
            client.write_all(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        }
        Fault::CrdsNotLoaded if is_kyverno_group(group) => {
            respond(client, 503, &status(503, "ServiceUnavailable"))
        }
        Fault::CrdsNotLoaded if path == "/apis" => {
            respond(client, 200, &discovery_without_kyverno(&head, upstream))
        }
        _ => forward(client, reader, &head, upstream),
    }
}

fn forward(
    mut client: TcpStream,
    mut request_body: BufReader<TcpStream>,
    head: &str,
    upstream: SocketAddr,
) -> io::Result<()> {
    let mut server = TcpStream::connect(upstream)?;
    // Each connection carries one request, so that the relay sees every request.
    let head = head.replacen("\r\n", "\r\nConnection: close\r\n", 1);
    server.write_all(head.as_bytes())?;

    let mut to_server = server.try_clone()?;
    std::thread::spawn(move || io::copy(&mut request_body, &mut to_server));
    io::copy(&mut server, &mut client)?;
    client.shutdown(Shutdown::Both)
}

fn respond(mut client: TcpStream, code: u16, body: &Value) -> io::Result<()> {
    let body = format!("{body}\n");
    let length = body.len();
    write!(
        client,
        "HTTP/1.1 {code} Fault\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{body}"
    )?;
    client.shutdown(Shutdown::Write)
}

fn status(code: u16, reason: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Status",
        "status": "Failure",
        "code": code,
        "reason": reason,
        "message": reason,
    })
}

fn is_kyverno_group(group: &str) -> bool {
    group.ends_with("kyverno.io")
}

fn discovery_without_kyverno(request_head: &str, upstream: SocketAddr) -> Value {
    let accept = request_head
        .lines()
        .find(|line| line.to_lowercase().starts_with("accept:"))
        .unwrap();
    let url = format!("http://{upstream}/apis");
    let body = run(tool("curl").args(["-sS", "-H", accept, &url]), "").success();

    let mut discovery: Value = serde_json::from_str(&body).unwrap();
    let groups = discovery["items"].as_array_mut().unwrap();
    groups.retain(|group| !is_kyverno_group(group["metadata"]["name"].as_str().unwrap()));
    discovery
}
