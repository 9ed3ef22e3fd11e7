//! Who must have signed an image. Both `verifyImages` and ImageValidatingPolicy compile to this,
//! with every variable and expression already evaluated. An absent text is empty.

use std::collections::BTreeMap;

use super::access::SecretName;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Attestor {
    Cosign(Box<Cosign>),
    Notary(Notary),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cosign {
    pub signer: Signer,
    pub formats: Formats,
    /// What the signed payload must hold.
    pub annotations: BTreeMap<String, String>,
    /// Where the signatures are, as `registry/repository`, if not beside the image.
    pub repository: String,
    /// What stands before `sha256-HEX.sig` in the tag of a signature.
    pub tag_prefix: String,
    pub transparency: Transparency,
    pub trust: TrustSource,
}

/// The places in which cosign may have stored a signature.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Formats {
    /// `type: Cosign`: the tags `sha256-HEX.sig` and `.att`.
    Tags,
    /// `cosignOCI11`: referrers that hold the layers of `.sig`, and then the tags.
    ReferrersThenTags,
    /// `type: SigstoreBundle`.
    Bundles,
    /// An ImageValidatingPolicy takes bundles and tags alike.
    BundlesAndTags,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Signer {
    Key {
        key: KeySource,
        hash: HashAlgorithm,
    },
    /// `certificate` alone is a key. With `chain`, it must lead to the chain's last certificate.
    /// `chain` alone gives the roots for the signature's own certificate.
    Certificate {
        certificate: String,
        chain: String,
        hash: HashAlgorithm,
    },
    Keyless(Keyless),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum KeySource {
    /// One public key.
    Pem(String),
    /// The `cosign.pub` of a Secret.
    Secret(SecretName),
    /// A URI that starts with one of [`KMS_SCHEMES`].
    Kms(String),
}

pub const KMS_SCHEMES: [&str; 4] = ["awskms://", "gcpkms://", "azurekms://", "hashivault://"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum HashAlgorithm {
    #[default]
    Sha256,
    Sha384,
    Sha512,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Keyless {
    /// One of them must match. Without any, every identity will do.
    pub identities: Vec<Identity>,
    /// Whether subjects, issuers and extensions take `*` and `?`, as under `type: Cosign`.
    pub has_wildcards: bool,
    /// Fulcio's certificate extensions, by name or by OID.
    pub extensions: BTreeMap<String, String>,
    /// The PEM certificates that replace the trusted root's certificate authorities.
    pub roots: String,
}

/// Given both forms, the subject must match either, and the issuer both.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Identity {
    pub subject: String,
    pub subject_regexp: String,
    pub issuer: String,
    pub issuer_regexp: String,
}

/// What the logs and the timestamp authority must say. Each PEM text replaces its part of the
/// trusted root.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Transparency {
    pub ignores_tlog: bool,
    /// The Rekor that is asked about a signature with no log entry. Empty for the public one.
    pub rekor_url: String,
    pub rekor_key: String,
    pub ignores_sct: bool,
    pub ctlog_key: String,
    pub tsa_cert_chain: String,
}

/// Where Sigstore's trusted root comes from.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum TrustSource {
    /// The operator's TUF repository, or else Sigstore's public one.
    #[default]
    Operator,
    /// An empty `mirror` is Sigstore's, and an empty `root` is Sigstore's `root.json`.
    Tuf { mirror: String, root: String },
    /// The JSON of a trusted root.
    Inline(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Notary {
    /// PEM. One certificate of a signature's chain must be among them.
    pub certificates: String,
    /// PEM. With them, a signature must have a timestamp, and its chain must be valid at that time.
    pub tsa_certificates: String,
    /// Where the signatures are, as `registry/repository`, if not beside the image.
    pub repository: String,
    /// What the signed `targetArtifact` must hold.
    pub annotations: BTreeMap<String, String>,
}

/// Where the signatures of a Kubernetes manifest are, for `validate.manifests`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SignedManifest {
    /// The object's annotations under the signing domain, without the domain: `message`,
    /// `signature`, `signature_1`, `certificate`, `bundle` and so on.
    Annotations(BTreeMap<String, String>),
    /// A signed image that holds the YAML.
    Image(super::ImageReference),
}
