//! Lists the manifests that name an image as their subject.

use http::uri::Scheme;
use http::{Uri, header};
use lintel_object::image::oci::{Descriptor, Failure};

use crate::client::{Client, MAX_DESCRIPTORS, MAX_MANIFEST_BYTES, parse_manifest};
use crate::names::Digest;
use crate::redirect::resolve;
use crate::session::Get;
use crate::transport::Response;

const MAX_PAGES: usize = 20;

impl Client<'_> {
    /// Gives all referrers. No filter is asked for, because some are listed under the wrong type.
    pub async fn referrers(&self, digest: &str) -> Result<Vec<Descriptor>, Failure> {
        let tag = Digest::parse(digest)?.referrers_tag();
        let name = format!("the list of referrers of {}", self.name(digest));
        let mut path = self.path("referrers", digest);
        let mut referrers = Vec::new();

        for page in 0..MAX_PAGES {
            let get = Get {
                path: &path,
                accept: "application/vnd.oci.image.index.v1+json",
                max_bytes: MAX_MANIFEST_BYTES,
            };
            let response = self.get(&get).await?;
            if page == 0 && lacks_referrers_api(&response) {
                let index = self.manifest(&tag).await?;
                let listed = index.and_then(|index| index.manifest.manifests);
                return Ok(listed.unwrap_or_default());
            }
            if !response.status.is_success() {
                return Err(self.refusal(&name, &response));
            }

            let index = parse_manifest(&response.body, &name)?;
            referrers.extend(index.manifests.unwrap_or_default());
            if referrers.len() > MAX_DESCRIPTORS {
                break;
            }
            match next_link(&response) {
                Some(link) => path = self.path_of_link(&path, link)?,
                None => return Ok(referrers),
            }
        }
        Err(Failure::Unavailable(format!(
            "{name} is over the limit of {MAX_DESCRIPTORS} entries or {MAX_PAGES} pages"
        )))
    }

    /// Takes only the path of a link, so that the next page comes from the same registry.
    fn path_of_link(&self, current_path: &str, link: &str) -> Result<String, Failure> {
        let url = resolve(&self.url(&Scheme::HTTPS, current_path)?, link);
        match url.as_ref().and_then(Uri::path_and_query) {
            Some(path) if path.path().contains("/referrers/") => Ok(path.to_string()),
            _ => Err(Failure::Unavailable(format!(
                "{} links to something that is not a page of referrers",
                self.repository
            ))),
        }
    }
}

/// The specification says 404, but older registries reject the unknown path in other ways.
fn lacks_referrers_api(response: &Response) -> bool {
    matches!(response.status.as_u16(), 400 | 404..=406 | 501)
}

fn next_link(response: &Response) -> Option<&str> {
    let headers = response.headers.get_all(header::LINK).iter();
    headers
        .filter_map(|value| value.to_str().ok())
        .flat_map(|value| value.split('<'))
        .filter_map(|link| link.split_once('>'))
        .find(|(_, parameters)| parameters.replace(['"', ' '], "").contains("rel=next"))
        .map(|(target, _)| target)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{FakeHttp, Setup, descriptor, finish, reply, with_header};

    fn index(name: &str) -> Response {
        reply(200, json!({"manifests": [{"digest": name}]}).to_string())
    }

    fn list(http: &FakeHttp) -> Result<Vec<String>, Failure> {
        let setup = Setup::new("registry.example");
        let found = finish(setup.client(http).referrers(&descriptor("image").digest))?;
        Ok(found.into_iter().map(|entry| entry.digest).collect())
    }

    #[test]
    fn every_page_is_read_from_the_same_registry() {
        let http = FakeHttp::new(|request| match request.url.query() {
            None => with_header(index("a"), "link", r#"<?last=a>; rel="next""#),
            Some("last=a") => {
                let link = "<?>; rel=prev, <https://other.example/v2/a/referrers/b?c>; rel=next";
                with_header(index("b"), "link", link)
            }
            _ => index("c"),
        });
        assert_eq!(list(&http).unwrap(), ["a", "b", "c"]);
        assert_eq!(
            http.urls()[2],
            "https://registry.example/v2/a/referrers/b?c"
        );
    }

    #[test]
    fn endless_pages_are_an_error() {
        let http = FakeHttp::new(|_| with_header(index("a"), "link", "<?more>; rel=next"));
        assert!(matches!(list(&http), Err(Failure::Unavailable(_))));
        assert_eq!(http.requests().len(), MAX_PAGES);
    }

    #[test]
    fn without_the_api_the_fallback_tag_lists_them() {
        let http = FakeHttp::new(|request| {
            if request.url.path().contains("/manifests/sha256-") {
                index("a")
            } else {
                reply(404, "")
            }
        });
        assert_eq!(list(&http).unwrap(), ["a"]);
        assert_eq!(list(&FakeHttp::new(|_| reply(404, ""))), Ok(Vec::new()));
    }

    #[test]
    fn an_outage_is_not_taken_for_an_empty_list() {
        let http = FakeHttp::new(|_| reply(503, ""));
        assert!(matches!(list(&http), Err(Failure::Unavailable(_))));
    }
}
