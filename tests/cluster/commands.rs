//! Commands that read from a cluster: `apply`, `dryrun`, `explain` and `impact`.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::json;

use crate::harness::{ControlPlane, shared_namespace};
use crate::support::{
    Folder, assert_contains, assert_contains_all, one_rule_policy, run, tool, wait_until, yaml,
};

#[test]
fn dryrun_lets_the_api_server_decide_and_changes_nothing() {
    const POLICY: &str = r#"
        apiVersion: policy.open-cluster-management.io/v1
        kind: ConfigurationPolicy
        metadata:
          name: p
        spec:
          remediationAction: enforce
          namespaceSelector:
            include: [dryrun]
          object-templates:
            - complianceType: musthave
              objectDefinition:
                apiVersion: v1
                kind: Service
                metadata:
                  name: web
                spec:
                  ports:
                    - port: 80
                  $FIELD
    "#;
    let service = r#"
        apiVersion: v1
        kind: Service
        metadata:
          name: web
        spec:
          ports:
            - port: 80
    "#;
    let namespace = shared_namespace("dryrun");
    namespace.apply(service);
    let before = namespace.get("service web");

    let folder = Folder::new();
    let lintel = |arguments: &str, stdin: &str| {
        let mut command = folder.lintel_command(arguments);
        run(command.env("KUBECONFIG", namespace.kubeconfig()), stdin)
    };
    let dryrun_with = |field: &str| {
        let policy = POLICY.replace("$FIELD", field);
        lintel("dryrun -p - --from-cluster --no-colors", &policy).stdout
    };
    assert_contains(
        &dryrun_with("publishNotReadyAddresses: false"),
        "\nCompliant; ",
    );
    assert_contains(
        &dryrun_with("publishNotReadyAddresses: true"),
        "\n+  publishNotReadyAddresses: true\n",
    );
    assert_contains_all(
        &dryrun_with("clusterIP: None"),
        &["\n+  clusterIP: None\n", "found but not as specified"],
    );
    assert_contains(&dryrun_with("nope: 1"), "Error validating the object web");

    let mappings = lintel("dryrun generate", "").success();
    assert_contains(
        &mappings,
        "kind: Service\n  plural: services\n  scope: namespace\n",
    );
    assert_eq!(namespace.get("service web"), before);
}

fn banned_image_policy(action: &str) -> String {
    let rule = r#"
        context:
          - name: banned
            configMap: {namespace: default, name: banned}
        validate:
          failureAction: $ACTION
          deny:
            conditions:
              all:
                - key: "{{ request.object.spec.containers[0].image }}"
                  operator: Equals
                  value: "{{ banned.data.image }}"
    "#;
    one_rule_policy("images", "Pod", &rule.replace("$ACTION", action))
}

#[test]
fn impact_and_explain_read_policies_objects_and_lookups_from_a_cluster() {
    let cluster = ControlPlane::with_crds();
    cluster.apply(&banned_image_policy("Audit"));
    cluster.kubectl("create configmap banned --from-literal image=bad");
    cluster.kubectl("create deployment web --image bad --replicas 2");
    cluster.kubectl("create deployment fine --image good");
    wait_until("the Pods to be created", || cluster.list("pods").len() == 3);

    let unrelated_rule = r#"
        validate:
          pattern:
            kind: Lease
    "#;
    let folder = Folder::with_files(&[
        ("new.yaml", &banned_image_policy("Enforce")),
        (
            "other.yaml",
            &one_rule_policy("other", "Lease", unrelated_rule),
        ),
    ]);
    let kubeconfig = cluster.kubeconfig();
    let lintel =
        |arguments| folder.lintel(&format!("{arguments} --cluster --kubeconfig {kubeconfig}"));

    assert_contains_all(
        &lintel("impact new.yaml -n default").success(),
        &[
            "Newly denied: policy images, 4 objects\n  namespace default\n    \
             Deployment web (4 objects)\n",
            "7 objects judged: 4 newly denied.",
        ],
    );

    cluster.apply(&banned_image_policy("Enforce"));
    assert_contains(&lintel("impact other.yaml").success(), "no effect");
    assert_contains(
        &lintel("impact other.yaml --prune").success(),
        "4 newly allowed",
    );

    assert_contains_all(
        &lintel("explain -r deployments.apps/web").success(),
        &[
            "CREATE Deployment default/web would be denied",
            "images/autogen-r",
            r#"deny condition holds: "bad" Equals "bad""#,
        ],
    );
    assert_contains(
        &lintel("explain -r deploymnt/web").failure(),
        "did you mean `Deployment`?",
    );
    assert_contains(
        &lintel("explain -r pod/gone").failure(),
        "Pod default/gone does not exist",
    );
}

#[test]
fn a_version_1_client_certificate_works_through_a_proxy() {
    let folder = Folder::new();
    create_version_1_certificate(&folder);
    let trust_flag = format!("--client-ca-file={}", folder.path("ca.crt").display());
    let cluster = ControlPlane::with_api_server_flags(&[&trust_flag]);

    // Only the proxy can reach the host in this kubeconfig.
    let mut kubeconfig = yaml(&cluster.folder().read("kubeconfig"));
    let server = &mut kubeconfig["clusters"][0]["cluster"];
    let proxy_url = start_proxy(server["server"].as_str().unwrap().replace("https://", ""));
    server["server"] = json!("https://api.invalid");
    server["tls-server-name"] = json!("127.0.0.1");

    let mut apply_with_key = |key: &str| {
        kubeconfig["users"][0]["user"] = json!({"client-certificate": "jo.crt", "client-key": key});
        folder.write("jo.kubeconfig", &kubeconfig.to_string());
        let mut lintel = folder.lintel_command("apply EXAMPLES/policies/pods.yaml --cluster");
        // From another folder, so that the key's path has to be relative to the kubeconfig.
        lintel
            .current_dir(cluster.folder().root())
            .env_clear()
            .env("HTTPS_PROXY", &proxy_url)
            .env("KUBECONFIG", folder.path("jo.kubeconfig"));
        run(&mut lintel, "")
    };
    apply_with_key("jo.key").success();
    let refusal = apply_with_key("ca.key").failure();
    assert_contains(&refusal, "client-key is not that of its client-certificate");
}

/// Writes `ca.crt`, `ca.key`, and an X.509 version 1 certificate `jo.crt` with `jo.key`.
fn create_version_1_certificate(folder: &Folder) {
    let try_openssl = |arguments: &str| {
        let mut openssl = tool("openssl");
        run(
            openssl
                .current_dir(folder.root())
                .args(arguments.split(' ')),
            "",
        )
    };
    let openssl = |arguments| try_openssl(arguments).success();

    openssl("req -x509 -newkey rsa:2048 -nodes -subj /CN=ca -keyout ca.key -out ca.crt");
    openssl("req -newkey rsa:2048 -nodes -subj /CN=jo/O=system:masters -keyout jo.key -out jo.csr");
    // From OpenSSL 3.2 on, only `req` makes version 1 certificates, and only with a flag.
    if try_openssl("req -help").stderr.contains("-x509v1") {
        openssl("req -x509v1 -config /dev/null -in jo.csr -CA ca.crt -CAkey ca.key -out jo.crt");
    } else {
        openssl("x509 -req -in jo.csr -CA ca.crt -CAkey ca.key -set_serial 1 -out jo.crt");
    }
    assert_contains(&openssl("x509 -in jo.crt -noout -text"), "Version: 1 ");
}

/// Starts an HTTP proxy that connects every tunnel to `upstream`, and returns its URL.
fn start_proxy(upstream: String) -> String {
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
            std::thread::spawn(move || io::copy(&mut from_client, &mut to_server));
            std::thread::spawn(move || io::copy(&mut server, &mut client));
        }
    });
    url
}
