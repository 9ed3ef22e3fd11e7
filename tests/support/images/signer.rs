//! Signs with the real cosign and a new key, and never leaves loopback.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::Image;
use crate::support::{Folder, free_address, run, tool};

/// With these, cosign needs neither Sigstore's TUF repository, nor Fulcio, nor Rekor.
const OFFLINE: &str = "--key cosign.key --use-signing-config=false --tlog-upload=false --yes";

/// Where cosign stores what it signs.
#[derive(Clone, Copy)]
pub enum Format {
    /// At the tags `sha256-HEX.sig` and `sha256-HEX.att`, as cosign 2 did.
    Tag,
    /// In a Sigstore bundle that refers to the image, which is the default of cosign 3.
    Bundle,
}

impl Format {
    fn flag(self) -> &'static str {
        match self {
            Self::Tag => "--new-bundle-format=false",
            Self::Bundle => "",
        }
    }
}

/// A key pair in a scratch folder.
pub struct Signer(Folder);

impl Signer {
    pub fn new() -> Self {
        let signer = Self(Folder::new());
        signer.cosign("generate-key-pair");
        signer
    }

    pub fn public_key_path(&self) -> String {
        self.0.path("cosign.pub").display().to_string()
    }

    /// Replaces `$KEY` in YAML with the PEM of the public key.
    pub fn fill_in(&self, yaml: &str) -> String {
        yaml.replace("$KEY", &json!(self.0.read("cosign.pub")).to_string())
    }

    /// Signs an image, and hands it back.
    pub fn sign(&self, image: Image, format: Format) -> Image {
        let flag = format.flag();
        self.cosign(&format!("sign {OFFLINE} {flag} {}", image.by_digest()));
        image
    }

    /// Attaches a signed statement to an image, and hands it back.
    pub fn attest(&self, image: Image, format: Format, kind: &str, predicate: &Value) -> Image {
        self.0.write("predicate.json", &predicate.to_string());
        self.cosign(&format!(
            "attest {OFFLINE} {} --type {kind} --predicate predicate.json {}",
            format.flag(),
            image.by_digest()
        ));
        image
    }

    /// Returns an object with the annotations that `validate.manifests` checks: a signature of a
    /// `.tar.gz` with the object's YAML, and that archive, compressed once more.
    pub fn sign_manifest(&self, manifest: &str) -> Value {
        self.0.write("manifest.yaml", manifest);
        let mut tar = tool("tar");
        tar.current_dir(self.0.root());
        run(tar.args(["-czf", "message", "manifest.yaml"]), "").success();
        let flag = Format::Tag.flag();
        let signature = self.cosign(&format!("sign-blob {OFFLINE} {flag} message"));

        let mut gzip = tool("gzip");
        gzip.current_dir(self.0.root());
        run(gzip.args(["--force", "message"]), "").success();
        let message = std::fs::read(self.0.path("message.gz")).unwrap();

        let mut object = crate::support::yaml(manifest);
        let annotations = &mut object["metadata"]["annotations"];
        annotations["cosign.sigstore.dev/message"] = BASE64_STANDARD.encode(message).into();
        annotations["cosign.sigstore.dev/signature"] = signature.trim().into();
        object
    }

    fn cosign(&self, arguments: &str) -> String {
        let mut cosign = tool("cosign");
        cosign
            .current_dir(self.0.root())
            .env("COSIGN_PASSWORD", "")
            .env("HOME", self.0.root())
            .env("DOCKER_CONFIG", self.0.root())
            .args(arguments.split_whitespace());
        // Go uses no proxy for loopback, and any other request ends at this closed port.
        let nowhere = format!("http://{}", free_address());
        cosign
            .env("HTTPS_PROXY", &nowhere)
            .env("HTTP_PROXY", &nowhere)
            .env_remove("NO_PROXY")
            .env_remove("no_proxy");
        run(&mut cosign, "").success()
    }
}
