//! The provider `default`: Docker's `config.json`, and the helper programs that it names.

use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use lintel_object::Fields;
use lintel_object::image::oci::{Failure, Repository};
use lintel_registry::{Credential, DockerConfig};
use serde_json::Value;

/// The username with which a helper marks its secret as an identity token.
const TOKEN_USERNAME: &str = "<token>";

pub fn config_path() -> Option<PathBuf> {
    let folder = match std::env::var_os("DOCKER_CONFIG") {
        Some(folder) if !folder.is_empty() => folder.into(),
        _ => std::env::home_dir()?.join(".docker"),
    };
    Some(folder.join("config.json"))
}

/// Finds the login for a repository. This blocks.
pub fn credential(
    path: &Path,
    runs_helpers: bool,
    repository: &Repository,
) -> Result<Option<Credential>, Failure> {
    let unusable = |cause: &str| Failure::Refused(format!("{}: {cause}", path.display()));
    let json = match std::fs::read(path) {
        Ok(json) => json,
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        Err(error) => return Err(unusable(&error.to_string())),
    };
    let config = DockerConfig::parse(&json).ok_or_else(|| unusable("it is malformed"))?;

    let stored = config.credential_for(repository);
    let Some((helper, server)) = config.helper_for(&repository.registry) else {
        return Ok(stored);
    };
    let program = format!("docker-credential-{helper}");
    let answer = if runs_helpers {
        ask_helper(&program, server).map_err(|error| format!("cannot run {program}: {error}"))
    } else {
        Err(format!("the server does not run {program}"))
    };
    match answer {
        Ok(credential) => Ok(credential.or(stored)),
        Err(cause) => stored.map(Some).ok_or_else(|| unusable(&cause)),
    }
}

/// A helper fails if it has no login for the server.
fn ask_helper(program: &str, server: &str) -> io::Result<Option<Credential>> {
    let mut child = Command::new(program)
        .arg("get")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    if let Some(mut stdin) = child.stdin.take() {
        // A helper that needs no name may already have closed its input.
        let _ = stdin.write_all(server.as_bytes());
    }
    let output = child.wait_with_output()?;
    Ok(parse_helper_answer(&output.stdout).filter(|_| output.status.success()))
}

fn parse_helper_answer(json: &[u8]) -> Option<Credential> {
    let answer: Value = serde_json::from_slice(json).ok()?;
    match (answer.text(&["Username"]), answer.text(&["Secret"])) {
        (_, "") => None,
        (TOKEN_USERNAME, token) => Some(Credential::IdentityToken(token.into())),
        (username, password) => Some(Credential::password(username, password)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(config: &str, runs_helpers: bool) -> Result<Option<Credential>, Failure> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, config).unwrap();
        let repository = Repository {
            registry: "registry.example".into(),
            name: "app".into(),
        };
        credential(file.path(), runs_helpers, &repository)
    }

    #[test]
    fn only_the_command_line_tries_to_run_a_helper() {
        let config = r#"{"credsStore": "not-installed"}"#;
        let message = |runs_helpers| find(config, runs_helpers).unwrap_err().to_string();
        assert!(message(true).contains("cannot run docker-credential-not-installed"));
        assert!(message(false).contains("the server does not run docker-credential-not-installed"));
    }

    #[test]
    fn a_stored_login_stands_in_for_a_helper_that_is_not_run() {
        let config = r#"{"credsStore": "a", "auths": {"registry.example": {"auth": "bWU6cHc="}}}"#;
        assert_eq!(
            find(config, false),
            Ok(Some(Credential::password("me", "pw")))
        );
    }

    #[test]
    fn a_helper_gives_a_password_or_an_identity_token() {
        let password = parse_helper_answer(br#"{"Username": "me", "Secret": "pw"}"#);
        assert_eq!(password, Some(Credential::password("me", "pw")));
        let token = parse_helper_answer(br#"{"Username": "<token>", "Secret": "t"}"#);
        assert_eq!(token, Some(Credential::IdentityToken("t".into())));
        assert_eq!(parse_helper_answer(b"credentials not found"), None);
    }
}
