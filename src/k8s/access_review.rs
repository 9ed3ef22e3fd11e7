//! RBAC: asking the API server what a user may do, and reading RBAC rules.

use k8s_openapi::api::authentication::v1::UserInfo;
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec,
    SelfSubjectRulesReview, SelfSubjectRulesReviewSpec, SubjectAccessReview,
    SubjectAccessReviewSpec,
};
use lintel_object::Fields;
use serde_json::{Value, json};

use super::{Cluster, Error};

/// A verb on a resource, to be looked up in an RBAC rule.
///
/// The rule is JSON. It may come from a Role, a ClusterRole or a SelfSubjectRulesReview.
#[derive(Clone, Copy)]
pub struct ResourceVerb<'a> {
    pub verb: &'a str,
    pub group: &'a str,
    pub resource: &'a str,
}

impl ResourceVerb<'_> {
    /// Whether `rule` allows the verb on every object of the resource.
    pub fn is_granted_on_all(self, rule: &Value) -> bool {
        rule.list(&["resourceNames"]).is_empty() && self.is_granted_on_some(rule)
    }

    /// Whether `rule` allows the verb on the object called `name`.
    pub fn is_granted_on(self, rule: &Value, name: &str) -> bool {
        let names = rule.list(&["resourceNames"]);
        let covers_name = names.is_empty() || names.iter().any(|listed| listed == name);
        covers_name && self.is_granted_on_some(rule)
    }

    /// Whether `rule` allows the verb on any object, even if only on those in its `resourceNames`.
    pub fn is_granted_on_some(self, rule: &Value) -> bool {
        let lists = |field, value: &str| {
            let items = rule.list(&[field]);
            items.iter().any(|item| item == value || item == "*")
        };
        lists("verbs", self.verb)
            && lists("apiGroups", self.group)
            && lists("resources", self.resource)
    }
}

impl Cluster {
    /// Asks whether lintel itself may do something, with a SelfSubjectAccessReview.
    pub async fn can_i(&self, attributes: ResourceAttributes) -> Result<bool, Error> {
        let review = json!(SelfSubjectAccessReview {
            spec: SelfSubjectAccessReviewSpec {
                resource_attributes: Some(attributes),
                non_resource_attributes: None,
            },
            ..SelfSubjectAccessReview::default()
        });
        self.is_allowed(&review).await
    }

    /// Asks whether `user` may do something, with a SubjectAccessReview.
    pub async fn can_user(
        &self,
        user: UserInfo,
        attributes: ResourceAttributes,
    ) -> Result<bool, Error> {
        let review = json!(SubjectAccessReview {
            spec: SubjectAccessReviewSpec {
                user: user.username,
                uid: user.uid,
                groups: user.groups,
                extra: user.extra,
                resource_attributes: Some(attributes),
                non_resource_attributes: None,
            },
            ..SubjectAccessReview::default()
        });
        self.is_allowed(&review).await
    }

    async fn is_allowed(&self, review: &Value) -> Result<bool, Error> {
        let review = self.create(review).await?;
        Ok(review.at(&["status", "allowed"]) == true)
    }

    /// Returns the RBAC rules that apply to lintel in every namespace.
    pub async fn own_rbac_rules(&self) -> Result<Vec<Value>, Error> {
        let review = json!(SelfSubjectRulesReview {
            // No namespace has this name, so only cluster-wide rules come back.
            spec: SelfSubjectRulesReviewSpec {
                namespace: Some("*".into()),
            },
            ..SelfSubjectRulesReview::default()
        });
        let review = self.create(&review).await?;
        Ok(review.list(&["status", "resourceRules"]).to_vec())
    }
}

/// Reads the `userInfo` of an AdmissionRequest. Go writes an empty list in `extra` as null, which
/// the `Deserialize` of [`UserInfo`] would reject.
pub fn parse_user_info(user: &Value) -> UserInfo {
    let extra = user.at(&["extra"]).as_object().map(|extra| {
        extra
            .iter()
            .map(|(key, values)| (key.clone(), strings(values).unwrap_or_default()))
            .collect()
    });
    UserInfo {
        username: string_field(user, "username"),
        uid: string_field(user, "uid"),
        groups: strings(user.at(&["groups"])),
        extra,
    }
}

fn string_field(object: &Value, field: &str) -> Option<String> {
    object.get(field)?.as_str().map(str::to_owned)
}

fn strings(list: &Value) -> Option<Vec<String>> {
    let items = list.as_array()?;
    Some(items.iter().map(|item| item.text(&[]).to_owned()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::k8s::fake::FakeApiServer;

    #[test]
    fn resource_names_limit_a_rule_to_those_objects() {
        let delete_pods = ResourceVerb {
            verb: "delete",
            group: "",
            resource: "pods",
        };
        let mut rule = json!({"verbs": ["*"], "apiGroups": [""], "resources": ["pods"]});
        assert!(delete_pods.is_granted_on_all(&rule));
        assert!(
            !ResourceVerb {
                group: "apps",
                ..delete_pods
            }
            .is_granted_on_some(&rule)
        );

        rule["resourceNames"] = json!(["web"]);
        assert!(!delete_pods.is_granted_on_all(&rule));
        assert!(delete_pods.is_granted_on_some(&rule));
        assert!(delete_pods.is_granted_on(&rule, "web"));
        assert!(!delete_pods.is_granted_on(&rule, "db"));
    }

    #[tokio::test]
    async fn lintel_asks_about_itself_with_self_reviews() {
        let server = FakeApiServer::new();
        let api_version = "authorization.k8s.io/v1";
        server.serve(
            api_version,
            "SelfSubjectAccessReview",
            "selfsubjectaccessreviews",
        );
        server.serve(
            api_version,
            "SelfSubjectRulesReview",
            "selfsubjectrulesreviews",
        );
        let cluster = server.cluster();

        server.respond_once(201, json!({"status": {"allowed": false}}));
        let attributes = json!({"verb": "list", "resource": "pods", "namespace": "shop"});
        assert!(
            !cluster
                .can_i(serde_json::from_value(attributes.clone()).unwrap())
                .await
                .unwrap()
        );

        let rule = json!({"verbs": ["get"]});
        server.respond_once(201, json!({"status": {"resourceRules": [rule]}}));
        assert_eq!(cluster.own_rbac_rules().await.unwrap(), [rule]);

        let requests = server.take_requests();
        assert_eq!(
            requests[0].body()["spec"],
            json!({"resourceAttributes": attributes})
        );
        assert_eq!(requests[1].body()["spec"], json!({"namespace": "*"}));
    }

    #[tokio::test]
    async fn an_access_review_carries_the_whole_user() {
        let server = FakeApiServer::new();
        server.serve(
            "authorization.k8s.io/v1",
            "SubjectAccessReview",
            "subjectaccessreviews",
        );
        server.respond_once(201, json!({"status": {"allowed": true}}));
        let user = json!({
            "username": "ada",
            "uid": "1",
            "groups": ["devs"],
            "extra": {"scopes": ["read"], "empty": null},
        });
        let attributes = json!({"verb": "get", "group": "", "resource": "pods", "name": "web"});

        let cluster = server.cluster();
        assert!(
            cluster
                .can_user(
                    parse_user_info(&user),
                    serde_json::from_value(attributes.clone()).unwrap()
                )
                .await
                .unwrap()
        );
        assert_eq!(
            server.take_requests()[0].body()["spec"],
            json!({
                "user": "ada",
                "uid": "1",
                "groups": ["devs"],
                "extra": {"scopes": ["read"], "empty": []},
                "resourceAttributes": attributes,
            })
        );
    }
}
