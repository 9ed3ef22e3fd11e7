//! Machines that have a proxy, a certificate made by hand, or no zone files.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use serde_json::json;

use crate::support::{ControlPlane, Folder, LINTEL, assert_has, project, run, tool, yaml};

#[test]
fn time_zones_are_in_the_binary() {
    jiff::tz::TimeZoneDatabase::bundled()
        .get("Asia/Tokyo")
        .unwrap();
}

/// The URL of a proxy that joins every tunnel to `upstream`, whatever host it is asked for.
fn proxy_to(upstream: String) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let lines = BufReader::new(&client).lines().map(Result::unwrap);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            assert_eq!(head[0], "CONNECT api.invalid:443 HTTP/1.1");
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            let mut server = TcpStream::connect(&upstream).unwrap();
            let mut from_client = client.try_clone().unwrap();
            let mut to_server = server.try_clone().unwrap();
            std::thread::spawn(move || std::io::copy(&mut from_client, &mut to_server));
            std::thread::spawn(move || std::io::copy(&mut server, &mut client));
        }
    });
    url
}

#[test]
fn a_version_1_client_certificate_works_through_a_proxy() {
    let folder = Folder::with(&[]);
    let openssl = |arguments: &str| {
        run(
            tool("openssl")
                .current_dir(folder.root())
                .args(arguments.split(' ')),
            "",
        )
        .ok()
    };
    openssl("req -x509 -newkey rsa:2048 -nodes -subj /CN=ca -keyout ca.key -out ca.crt");
    openssl("req -newkey rsa:2048 -nodes -subj /CN=jo/O=system:masters -keyout jo.key -out jo.csr");
    // From 3.2 on, only `req` makes version 1, and only when told to.
    if run(tool("openssl").args(["req", "-help"]), "")
        .stderr
        .contains("-x509v1")
    {
        openssl("req -x509v1 -config /dev/null -in jo.csr -CA ca.crt -CAkey ca.key -out jo.crt");
    } else {
        openssl("x509 -req -in jo.csr -CA ca.crt -CAkey ca.key -set_serial 1 -out jo.crt");
    }
    assert_has(&openssl("x509 -in jo.crt -noout -text"), &["Version: 1 "]);

    let cluster = ControlPlane(folder);
    let folder = &cluster.0;
    let trust = format!("--client-ca-file={}", folder.path("ca.crt").display());
    run(
        Command::new(project("scripts/control-plane"))
            .arg("up")
            .arg(folder.root())
            .arg(trust),
        "",
    )
    .ok();
    let mut kubeconfig = yaml(&folder.read("kubeconfig"));
    let server = &mut kubeconfig["clusters"][0]["cluster"];
    let proxy = proxy_to(server["server"].as_str().unwrap().replace("https://", ""));
    server["server"] = json!("https://api.invalid");
    server["tls-server-name"] = json!("127.0.0.1");

    let mut apply_with = |key: &str| {
        kubeconfig["users"][0]["user"] = json!({"client-certificate": "jo.crt", "client-key": key});
        folder.write("jo.kubeconfig", &kubeconfig.to_string());
        let mut lintel = Command::new(LINTEL);
        lintel
            .env_clear()
            .env("HTTPS_PROXY", &proxy)
            .env("KUBECONFIG", folder.path("jo.kubeconfig"));
        run(
            lintel.args([
                "apply",
                &project("examples/policies/pods.yaml"),
                "--cluster",
            ]),
            "",
        )
    };
    apply_with("jo.key").ok();
    assert_has(
        &apply_with("ca.key").refused(),
        &["client-key is not that of its client-certificate"],
    );
}
