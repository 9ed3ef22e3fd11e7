//! What is refused, or warned about, when a policy for images loads.

use lintel_object::image::attestor::{Cosign, HashAlgorithm};

use super::*;

fn load_error(policy: &Value) -> String {
    match dialect::compile(policy) {
        Err(error) => error.to_string(),
        Ok(_) => panic!("the policy loads: {policy}"),
    }
}

fn with_entry(entry: &Value) -> Value {
    signed_policy(&json!({"attestors": [{"entries": [entry]}]}).to_string())
}

#[test]
fn an_entry_that_cannot_be_enforced_is_refused() {
    let cases = with_keys(
        "
        mutateDigest must be set to false: {failureAction: Audit}
        An image reference is required: {imageReferences: []}
        variables are not allowed: {skipImageReferences: ['{{ request.name }}']}
        An entry is required: {attestors: [{}]}
        Count cannot exceed: {attestors: [{count: 2, entries: [{keys: {publicKeys: KEY(a)}}]}]}
        Keys field is not allowed for type notary: {type: Notary}
        a key has no issuer: {key: KEY(a), issuer: someone}
        they need an attestor: {attestors: [], annotations: {env: prod}}
        it needs `attestations`: {validate: {deny: {}}}
        '`type` is required': {attestations: [{}]}
        ",
    );
    for (expected, changes) in cases.entries(&[]) {
        let error = load_error(&signed_policy(&changes.to_string()));
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn an_attestor_that_cannot_be_enforced_is_refused() {
    let cases = with_keys(
        "
        or a nested attestor is required: {keys: {publicKeys: KEY(a)}, certificates: {cert: c}}
        A public key, kms key or secret is required: {keys: {}}
        Invalid signature algorithm: {keys: {publicKeys: KEY(a), signatureAlgorithm: md5}}
        does not support sha224: {keys: {publicKeys: KEY(a)}, signatureAlgorithm: sha224}
        does not support PGP: {keys: {publicKeys: '-----BEGIN PGP PUBLIC KEY BLOCK-----'}}
        reads no key from a file: {keys: {publicKeys: /etc/cosign.pub}}
        'write k8s://NAMESPACE/NAME': {keys: {publicKeys: 'k8s://key'}}
        cert or certChain required: {certificates: {}}
        Either Rekor URL or roots: {keyless: {subject: someone}}
        An URL is required: {keyless: {rekor: {ignoreTlog: true}}}
        without a query: {keyless: {rekor: {url: 'http://db.example/drop?'}}}
        bad regular expression: {keyless: {roots: r, subjectRegExp: '('}}
        did you mean `subject`?: {keyless: {roots: r, subjct: someone}}
        ",
    );
    for (expected, entry) in cases.entries(&[]) {
        let error = load_error(&with_entry(entry));
        assert!(error.contains(expected), "{error}");
        assert!(error.contains("verifyImages[0].attestors[0].entries[0]"));
    }
}

#[test]
fn only_a_cluster_policy_reaches_other_namespaces_clouds_and_key_services() {
    let cel = |spec: &str| {
        let spec = overlaid(yaml("validations: [{expression: 'true'}]"), spec);
        cel_policy("ImageValidatingPolicy", &spec)
    };
    let policies = [
        with_entry(&yaml("keys: {publicKeys: 'k8s://other/key'}")),
        with_entry(&yaml("keys: {secret: {namespace: other, name: key}}")),
        with_entry(&yaml("keys: {kms: 'awskms:///alias/key'}")),
        signed_policy("imageRegistryCredentials: {secrets: [other/login]}"),
        signed_policy("imageRegistryCredentials: {providers: [amazon]}"),
        cel("attestors: [{name: a, cosign: {key: {kms: 'hashivault://key'}}}]"),
        cel("attestors: [{name: a, cosign: {key: {data: 'k8s://other/key'}}}]"),
        cel("credentials: {secrets: [other/login]}"),
        cel("credentials: {providers: [google]}"),
    ];
    for policy in policies {
        compile(std::slice::from_ref(&policy));
        let policy = match policy.kind() {
            "ClusterPolicy" => namespaced(policy),
            _ => overlaid(policy, "kind: NamespacedImageValidatingPolicy"),
        };
        assert!(load_error(&policy).contains("a namespaced policy"));
    }
}

#[test]
fn an_image_validating_policy_that_cannot_be_enforced_is_refused() {
    let cases = with_keys(
        "
        exactly one of `cosign` and `notary`: {attestors: [{name: a}]}
        exactly one of `data`, `kms`: {attestors: [{name: a, cosign: {key: {}}}]}
        an identity is required: {attestors: [{name: a, cosign: {keyless: {}}}]}
        '`certs` is required': {attestors: [{name: a, notary: {}}]}
        reads no file:
          attestors: [{name: a, cosign: {key: {data: KEY(a)}, tuf: {root: {path: /root.json}}}}]
        without a query:
          attestors: [{name: a, cosign: {key: {data: KEY(a)}, tuf: {mirror: 'http://db.example/?'}}}]
        is not closed: {matchImageReferences: [{glob: '{a'}]}
        '`intoto.type` and `referrer.type`': {attestations: [{name: a}]}
        unknown: {images: [{name: a, expression: images.containers}]}
        ",
    );
    for (expected, changes) in cases.entries(&[]) {
        let spec = overlaid(yaml("validations: [{expression: 'true'}]"), changes);
        let error = load_error(&cel_policy("ImageValidatingPolicy", &spec));
        assert!(error.contains(expected), "{error}");
    }
    let spec = "validations: [{expression: \"verifyImageSignatures('a', []) > 0\"}]";
    assert!(load_error(&cel_policy("ValidatingPolicy", spec)).contains("cannot call"));
}

#[test]
fn an_attestation_without_attestors_gets_a_warning() {
    let set = compile(&[signed_policy("attestations: [{predicateType: scan}]")]);
    let warnings = &set.policies()[0].warnings;
    assert!(warnings[0].message.contains("deprecated"));
    assert!(warnings[1].message.contains("anyone's attestation"));
}

fn first_attestor(policy: Value) -> Cosign {
    let request = create(pod_of(&[&format!("r.example/app@{DIGEST}")]));
    let (_, rounds) = run_in_rounds(&compile(&[policy]), Phase::Validate, &request, registry);
    match &image_lookup(&rounds[0][0]).query {
        ImageQuery::Signatures { attestor, .. } => match &**attestor {
            Attestor::Cosign(cosign) => Cosign::clone(cosign),
            other => panic!("{other:?}"),
        },
        other => panic!("{other:?}"),
    }
}

#[test]
fn every_field_of_an_attestor_reaches_the_verifier() {
    let cosign = first_attestor(signed_policy(
        "
        repository: signatures.example/all
        annotations: {env: prod}
        attestors:
          - entries:
              - signatureAlgorithm: sha384
                keys:
                  publicKeys: KEY(a)
                  signatureAlgorithm: sha256
                  rekor: {url: 'https://rekor.example', pubkey: rekor, ignoreTlog: true}
                  ctlog: {pubkey: ct, ignoreSCT: true, tsaCertChain: tsa}
        ",
    ));
    let logs = &cosign.transparency;
    assert_eq!(cosign.repository, "signatures.example/all");
    assert_eq!(cosign.annotations["env"], "prod");
    assert!(matches!(
        cosign.signer,
        Signer::Key {
            hash: HashAlgorithm::Sha384,
            ..
        }
    ));
    assert!(logs.ignores_tlog && logs.ignores_sct);
    assert_eq!(
        [
            &logs.rekor_url,
            &logs.rekor_key,
            &logs.ctlog_key,
            &logs.tsa_cert_chain
        ],
        ["https://rekor.example", "rekor", "ct", "tsa"]
    );
}

#[test]
fn the_deprecated_fields_are_one_more_attestor() {
    let policy = signed_policy("{attestors: [], issuer: idp, subject: ci}");
    let Signer::Keyless(keyless) = first_attestor(policy).signer else {
        panic!("the attestor is not keyless");
    };
    let identity = &keyless.identities[0];
    assert_eq!([&identity.issuer, &identity.subject], ["idp", "ci"]);

    let policy = [signed_policy("key: KEY(b)")];
    assert_eq!(admit(&policy, &["r.example/by-a"]).statuses(), "fail/fail");
    assert_eq!(
        admit(&policy, &["r.example/by-a-b"]).statuses(),
        "pass/pass"
    );
}
