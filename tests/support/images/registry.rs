//! A real registry, `crane registry serve`, and the images in it.

use std::process::{Child, Stdio};

use super::Front;
use crate::support::{Folder, free_address, http_get, run, tool, wait_until};

/// An image, and the digest that its tag had when it was pushed.
#[derive(Clone)]
pub struct Image {
    host: String,
    /// Such as `app:v1`.
    name: String,
    pub digest: String,
}

impl Image {
    /// Returns `HOST/REPOSITORY:TAG`.
    pub fn tagged(&self) -> String {
        format!("{}/{}", self.host, self.name)
    }

    /// Returns `HOST/REPOSITORY:TAG@DIGEST`, which is what `mutateDigest` writes.
    pub fn pinned(&self) -> String {
        format!("{}@{}", self.tagged(), self.digest)
    }

    /// Returns `HOST/REPOSITORY@DIGEST`, which is how messages and annotations name a pinned image.
    pub fn by_digest(&self) -> String {
        let (repository, _) = self.name.split_once(':').unwrap();
        format!("{}/{repository}@{}", self.host, self.digest)
    }

    /// Returns the same image under the address of a front.
    pub fn behind(&self, front: &Front) -> Self {
        Self {
            host: front.host.clone(),
            ..self.clone()
        }
    }
}

/// A registry on loopback, with plain HTTP and no login. Dropping it stops it.
pub struct Registry {
    pub host: String,
    folder: Folder,
    child: Child,
}

impl Registry {
    pub fn start() -> Self {
        let host = free_address().to_string();
        let child = tool("crane")
            .args(["registry", "serve", "--address", &host])
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        wait_until("the registry to start", || http_get(&host, "/v2/").is_ok());
        let folder = Folder::new();
        Self {
            host,
            folder,
            child,
        }
    }

    /// Pushes an image with a new digest as `REPOSITORY:TAG`. This moves a tag that exists.
    pub fn push(&self, name: &str) -> Image {
        self.push_with_user(name, "1000")
    }

    pub fn push_with_user(&self, name: &str, user: &str) -> Image {
        self.folder.write("content", &fastrand::u64(..).to_string());
        let mut tar = tool("tar");
        tar.current_dir(self.folder.root());
        run(tar.args(["-cf", "layer.tar", "content"]), "").success();

        let tag = format!("{}/{name}", self.host);
        self.crane(&format!("append --oci-empty-base -f layer.tar -t {tag}"));
        let printed = self.crane(&format!(
            "mutate {tag} --set-platform linux/amd64 --user {user}"
        ));
        let (_, digest) = printed.trim().split_once('@').unwrap();
        Image {
            host: self.host.clone(),
            name: name.to_owned(),
            digest: digest.to_owned(),
        }
    }

    fn crane(&self, arguments: &str) -> String {
        let mut crane = tool("crane");
        crane
            .current_dir(self.folder.root())
            .env("DOCKER_CONFIG", self.folder.root())
            .args(arguments.split_whitespace());
        run(&mut crane, "").success()
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        // Both calls fail harmlessly if the process has already exited.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
