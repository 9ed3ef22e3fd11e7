//! The flags for registries and for the verification of images.

use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use lintel_engine::model::images::keys;
use lintel_object::image::access::{Provider, SecretName};

use super::calls::parse_duration;
use super::switch::GoStyleSwitch;
use crate::images::{CacheSettings, ImageSettings, TufRepository, TufRoot};
use crate::lookups::Destinations;

#[derive(clap::Args)]
#[command(next_help_heading = "Images")]
pub struct ImageArguments {
    /// Pull Secrets for cluster policies that name no credentials. They are in lintel's namespace
    /// unless they name another
    #[arg(
        long,
        alias = "imagePullSecrets",
        env = "LINTEL_IMAGE_PULL_SECRETS",
        value_name = "[NAMESPACE/]NAME",
        value_delimiter = ','
    )]
    image_pull_secrets: Vec<String>,

    /// The logins to try after those Secrets: default, google, amazon, azure or github
    #[arg(
        long,
        alias = "registryCredentialHelpers",
        env = "LINTEL_REGISTRY_CREDENTIAL_HELPERS",
        value_name = "PROVIDER",
        value_delimiter = ','
    )]
    registry_credential_helpers: Vec<String>,

    /// Use plain HTTP for any registry that offers no TLS, and not only for private addresses
    #[arg(
        long,
        alias = "allowInsecureRegistry",
        env = "LINTEL_ALLOW_INSECURE_REGISTRY",
        go_style_switch()
    )]
    allow_insecure_registry: bool,

    /// Remember the images that have been verified, which is the default
    #[arg(
        long,
        alias = "imageVerifyCacheEnabled",
        env = "LINTEL_IMAGE_VERIFY_CACHE_ENABLED",
        go_style_switch(),
        default_value = "true"
    )]
    image_verify_cache_enabled: bool,

    /// The most answers that are remembered, or 0 for the default
    #[arg(
        long,
        alias = "imageVerifyCacheMaxSize",
        env = "LINTEL_IMAGE_VERIFY_CACHE_MAX_SIZE",
        value_name = "COUNT",
        default_value_t = 1_000
    )]
    image_verify_cache_max_size: usize,

    /// How long an answer is remembered, or 0 for the default
    #[arg(
        long,
        alias = "imageVerifyCacheTTLDuration",
        env = "LINTEL_IMAGE_VERIFY_CACHE_TTL_DURATION",
        value_name = "DURATION",
        default_value = "60m",
        value_parser = parse_duration
    )]
    image_verify_cache_ttl_duration: Duration,

    /// Take Sigstore's trusted root from --tuf-mirror, instead of from the public repository
    #[arg(
        long,
        alias = "enableTuf",
        env = "LINTEL_ENABLE_TUF",
        go_style_switch()
    )]
    enable_tuf: bool,

    /// The TUF repository of a private Sigstore
    #[arg(
        long,
        alias = "tufMirror",
        env = "LINTEL_TUF_MIRROR",
        value_name = "URL"
    )]
    tuf_mirror: Option<String>,

    /// The root.json of that repository
    #[arg(
        long,
        alias = "tufRoot",
        env = "LINTEL_TUF_ROOT",
        value_name = "FILE|URL"
    )]
    tuf_root: Option<String>,

    /// The content of that root.json, as it is or in base64
    #[arg(
        long,
        alias = "tufRootRaw",
        env = "LINTEL_TUF_ROOT_RAW",
        value_name = "JSON"
    )]
    tuf_root_raw: Option<String>,
}

impl ImageArguments {
    pub fn settings(
        &self,
        namespace: &str,
        destinations: Destinations,
        memory_limit: usize,
    ) -> anyhow::Result<ImageSettings> {
        let pull_secrets = given(&self.image_pull_secrets).map(parse_secret);
        let providers = given(&self.registry_credential_helpers).map(parse_provider);
        Ok(ImageSettings {
            namespace: namespace.into(),
            pull_secrets: pull_secrets.collect::<Result<_, _>>()?,
            providers: providers.collect::<Result<_, _>>()?,
            allows_insecure: self.allow_insecure_registry,
            destinations,
            cache: self.cache(memory_limit),
            tuf: self.tuf()?,
            ..ImageSettings::default()
        })
    }

    /// As in Kyverno, a zero stands for the default.
    fn cache(&self, memory_limit: usize) -> CacheSettings {
        let mut cache = CacheSettings::for_process_limit(memory_limit);
        if !self.image_verify_cache_enabled {
            cache.max_entries = 0;
        } else if self.image_verify_cache_max_size > 0 {
            cache.max_entries = self.image_verify_cache_max_size;
        }
        if !self.image_verify_cache_ttl_duration.is_zero() {
            cache.ttl = self.image_verify_cache_ttl_duration;
        }
        cache
    }

    fn tuf(&self) -> anyhow::Result<TufRepository> {
        let mirror = given(&self.tuf_mirror).next().unwrap_or_default().into();
        let root = match (
            given(&self.tuf_root).next(),
            given(&self.tuf_root_raw).next(),
        ) {
            (None, None) => TufRoot::Sigstore,
            (Some(_), Some(_)) => bail!("give either --tuf-root or --tuf-root-raw"),
            (Some(url), None) if url.starts_with("https://") || url.starts_with("http://") => {
                TufRoot::Url(url.into())
            }
            (Some(path), None) => TufRoot::Json(
                std::fs::read_to_string(path)
                    .with_context(|| format!("cannot read --tuf-root {path}"))?,
            ),
            (None, Some(raw)) => TufRoot::Json(
                decode_root(raw).context("--tuf-root-raw is neither JSON nor the base64 of it")?,
            ),
        };

        let repository = TufRepository { mirror, root };
        // Passing over a private repository would mean trusting the public one instead.
        if !self.enable_tuf && repository != TufRepository::default() {
            bail!("--tuf-mirror, --tuf-root and --tuf-root-raw need --enable-tuf");
        }
        Ok(repository)
    }
}

/// Leaves out empty values, which Kyverno's arguments may have.
fn given<'a>(values: impl IntoIterator<Item = &'a String>) -> impl Iterator<Item = &'a str> {
    let trimmed = values.into_iter().map(|value| value.trim());
    trimmed.filter(|value| !value.is_empty())
}

fn parse_secret(text: &str) -> anyhow::Result<SecretName> {
    keys::secret_name(text, None)
        .map_err(|advice| anyhow!("--image-pull-secrets has {text:?}: {advice}"))
}

fn parse_provider(name: &str) -> anyhow::Result<Provider> {
    serde_json::from_value(name.into()).context("--registry-credential-helpers is not valid")
}

fn decode_root(raw: &str) -> Option<String> {
    if raw.starts_with('{') {
        return Some(raw.into());
    }
    let encoded: String = raw.split_whitespace().collect();
    let json = String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()?;
    json.trim_start().starts_with('{').then_some(json)
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Command {
        #[command(flatten)]
        images: ImageArguments,
    }

    fn settings(flags: &[&str]) -> anyhow::Result<ImageSettings> {
        let command = Command::try_parse_from([&["serve"], flags].concat())?;
        command
            .images
            .settings("own", Destinations::default(), 64 << 20)
    }

    #[test]
    fn kyvernos_arguments_are_understood() {
        let settings = settings(&[
            "--imagePullSecrets=a,shop/b",
            "--registryCredentialHelpers=default,amazon",
            "--allowInsecureRegistry=true",
            "--imageVerifyCacheMaxSize=0",
            "--imageVerifyCacheTTLDuration=5m",
            "--enableTuf=true",
            "--tufMirror=https://tuf.example",
            "--tufRoot=",
            "--tufRootRaw=e30=",
        ])
        .unwrap();
        let secrets = settings.pull_secrets.iter();
        let secrets: Vec<_> = secrets.map(|it| (&*it.namespace, &*it.name)).collect();
        assert_eq!(secrets, [("", "a"), ("shop", "b")]);
        assert_eq!(settings.providers, [Provider::Default, Provider::Amazon]);
        assert!(settings.allows_insecure);
        assert_eq!(settings.cache.max_entries, 1_000);
        assert_eq!(settings.cache.ttl, Duration::from_secs(300));
        assert_eq!(settings.tuf.root, TufRoot::Json("{}".into()));
    }

    #[test]
    fn the_cache_is_on_unless_it_is_turned_off() {
        assert_eq!(settings(&[]).unwrap().cache.max_entries, 1_000);
        let off = settings(&["--imageVerifyCacheEnabled=false"]).unwrap();
        assert_eq!(off.cache.max_entries, 0);
    }

    #[test]
    fn a_setting_that_would_have_no_effect_is_refused() {
        let cases: [(&[&str], _); 4] = [
            (&["--tuf-mirror=https://tuf.example"], "need --enable-tuf"),
            (&["--enable-tuf", "--tuf-root-raw=?"], "neither JSON"),
            (&["--registry-credential-helpers=aws"], "`amazon`"),
            (&["--image-pull-secrets=shop/"], "NAMESPACE/NAME"),
        ];
        for (flags, expected) in cases {
            let message = format!("{:#}", settings(flags).unwrap_err());
            assert!(message.contains(expected), "{message}");
        }
    }
}
