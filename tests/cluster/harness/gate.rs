//! Holds up one write for as long as a test needs.

use std::net::TcpListener;

use super::Client;
use crate::support::wait_for;

const WEBHOOK: &str = r#"
    apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingWebhookConfiguration
    metadata:
      name: $NAME
    webhooks:
      - name: gate.example.com
        clientConfig:
          url: https://$ADDRESS
        failurePolicy: Ignore
        timeoutSeconds: 30
        sideEffects: None
        admissionReviewVersions: [v1]
        objectSelector:
          matchLabels:
            gate: $NAME
        rules:
          - apiGroups: [""]
            apiVersions: [v1]
            operations: [$OPERATION]
            resources: [configmaps]
"#;

/// A webhook that never answers. The write goes through when the gate closes its connection.
pub struct Gate(TcpListener);

impl Gate {
    /// Holds up an operation on the ConfigMap that has the label `gate: NAME`.
    pub fn install(cluster: &Client, operation: &str, name: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let webhook = WEBHOOK
            .replace("$NAME", name)
            .replace("$ADDRESS", &listener.local_addr().unwrap().to_string())
            .replace("$OPERATION", operation);
        cluster.apply(&webhook);
        Self(listener)
    }

    /// Waits for the write to arrive, runs `work`, and then lets the write through.
    pub fn while_holding_write(self, work: impl FnOnce()) {
        let _connection = wait_for("the write to reach the gate", || self.0.accept().ok());
        work();
        drop(self);
    }
}
