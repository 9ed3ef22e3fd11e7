//! Stands between lintel and a real API server, and misbehaves when told to.

use std::io::{BufRead, BufReader, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::{ControlPlane, Folder, Server, eventually, run, tool};

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    None,
    Throttling,
    /// Every watch is told that its version is too old.
    Expiring,
    /// As before it has loaded its CRDs: discovery leaves Kyverno's groups out, and their paths are
    /// unavailable.
    Starting,
    /// The paths of `example.com` are not found, whatever objects exist.
    Unserved,
    /// A watch whose path or query holds this text begins, and then brings nothing.
    Silent(&'static str),
}

struct State {
    fault: Fault,
    connections: Vec<TcpStream>,
    /// The first line of each request since the fault began.
    requests: Vec<String>,
}

pub struct Relay {
    /// It takes the TLS off, so that requests can be told apart.
    proxy: Child,
    address: SocketAddr,
    state: Arc<Mutex<State>>,
}

impl Relay {
    pub fn to(cluster: &ControlPlane) -> Self {
        let arguments = ["proxy", "--port=0", "--kubeconfig", &cluster.kubeconfig()];
        let mut proxy = tool("kubectl")
            .args(arguments)
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let greeting = BufReader::new(proxy.stdout.as_mut().unwrap())
            .lines()
            .next()
            .unwrap()
            .unwrap();
        let upstream: SocketAddr = greeting.rsplit(' ').next().unwrap().parse().unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let state = Arc::new(Mutex::new(State {
            fault: Fault::None,
            connections: Vec::new(),
            requests: Vec::new(),
        }));
        let relay = Self {
            proxy,
            address: listener.local_addr().unwrap(),
            state: state.clone(),
        };
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                state
                    .lock()
                    .unwrap()
                    .connections
                    .push(client.try_clone().unwrap());
                let state = state.clone();
                std::thread::spawn(move || pass_on(client, upstream, &state));
            }
        });
        relay
    }

    /// Starts a lintel that reaches the cluster through this relay. Its kubeconfig is the file
    /// `relayed`.
    pub fn serve<'a>(&self, cluster: &ControlPlane, folder: &'a Folder) -> Server<'a> {
        let relay =
            json!({"name": "relay", "cluster": {"server": format!("http://{}", self.address)}});
        let context = json!({"name": "relay", "context": {"cluster": "relay"}});
        let kubeconfig =
            json!({"current-context": "relay", "clusters": [relay], "contexts": [context]});
        folder.write("relayed", &kubeconfig.to_string());
        Server::start(
            folder,
            &cluster.flags().replace(&cluster.kubeconfig(), "relayed"),
        )
    }

    /// It also cuts every open connection.
    pub fn inject(&self, fault: Fault) {
        let mut state = self.state.lock().unwrap();
        state.fault = fault;
        state.requests.clear();
        for connection in state.connections.drain(..) {
            drop(connection.shutdown(Shutdown::Both));
        }
    }

    /// New requests get through again. Connections that are silent stay so.
    pub fn spare_new_requests(&self) {
        self.state.lock().unwrap().fault = Fault::None;
    }

    /// Waits for a request, since the fault began, whose first line holds all of `parts`.
    #[track_caller]
    pub fn awaits_request(&self, parts: &[&str]) {
        let is_it = |line: &String| parts.iter().all(|part| line.contains(part));
        eventually(&format!("a request with {parts:?}"), || {
            self.state
                .lock()
                .unwrap()
                .requests
                .iter()
                .any(is_it)
                .then_some(())
        });
    }
}

fn is_kyvernos(group: &str) -> bool {
    group.ends_with("kyverno.io")
}

fn pass_on(
    mut client: TcpStream,
    upstream: SocketAddr,
    state: &Mutex<State>,
) -> std::io::Result<()> {
    let mut requests = BufReader::new(client.try_clone()?);
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") && requests.read_line(&mut head)? > 0 {}
    let line = head.lines().next().unwrap_or_default();
    let fault = {
        let mut state = state.lock().unwrap();
        state.requests.push(line.into());
        state.fault
    };
    let status = |code: u16, reason| json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": reason});
    let (code, body) = match fault {
        Fault::Throttling => (429, status(429, "TooManyRequests")),
        Fault::Expiring if head.contains("watch=true") => (
            200,
            json!({"type": "ERROR", "object": status(410, "Expired")}),
        ),
        Fault::Unserved if line.contains(" /apis/example.com/") => (
            404,
            status(404, "the server could not find the requested resource"),
        ),
        // The clone among the relay's connections keeps this one open.
        Fault::Silent(text) if line.contains("watch=true") && line.contains(text) => {
            return client.write_all(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n");
        }
        Fault::Starting
            if head
                .split(' ')
                .nth(1)
                .is_some_and(|path| path.split('/').nth(2).is_some_and(is_kyvernos)) =>
        {
            (503, status(503, "ServiceUnavailable"))
        }
        Fault::Starting if head.starts_with("GET /apis ") => {
            let accept = head
                .lines()
                .find(|line| line.to_lowercase().starts_with("accept:"))
                .unwrap();
            let groups = run(
                tool("curl").args(["-sS", "-H", accept, &format!("http://{upstream}/apis")]),
                "",
            )
            .ok();
            let mut groups: Value = serde_json::from_str(&groups).unwrap();
            groups["items"]
                .as_array_mut()
                .unwrap()
                .retain(|it| !is_kyvernos(it["metadata"]["name"].as_str().unwrap()));
            (200, groups)
        }
        _ => {
            let mut server = TcpStream::connect(upstream)?;
            // One request for each connection, so that none gets past unseen.
            server.write_all(
                head.replacen("\r\n", "\r\nConnection: close\r\n", 1)
                    .as_bytes(),
            )?;
            let mut to_server = server.try_clone()?;
            std::thread::spawn(move || std::io::copy(&mut requests, &mut to_server));
            std::io::copy(&mut server, &mut client)?;
            return client.shutdown(Shutdown::Both);
        }
    };
    let body = format!("{body}\n");
    write!(
        client,
        "HTTP/1.1 {code} Fault\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    )?;
    client.shutdown(Shutdown::Write)
}

impl Drop for Relay {
    fn drop(&mut self) {
        let _already_gone = self.proxy.kill().and_then(|()| self.proxy.wait());
    }
}
