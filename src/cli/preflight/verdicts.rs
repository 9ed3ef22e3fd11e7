//! Compares Kyverno's policy reports with the results of a lintel scan of the same objects.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Context;
use futures::future::try_join_all;
use lintel_engine::eval::{Engine, Mode, Request, Verdict};
use lintel_engine::model::{Operation, PolicySet};
use lintel_engine::report;
use lintel_expr::EvalContext;
use lintel_expr::memory::Tenant;
use lintel_object::Fields;
use lintel_object::kinds::Gvk;
use serde_json::Value;

use super::{Preflight, Severity, Topic};
use crate::k8s::{Error, Pages};
use crate::lookups::Resolver;
use crate::reports::{MANAGED_BY_LABEL, Subject};

/// The `apiVersion` and `kind` of the reports that Kyverno may write.
const REPORT_KINDS: [(&str, &str); 4] = [
    ("wgpolicyk8s.io/v1alpha2", "PolicyReport"),
    ("wgpolicyk8s.io/v1alpha2", "ClusterPolicyReport"),
    ("openreports.io/v1alpha1", "Report"),
    ("openreports.io/v1alpha1", "ClusterReport"),
];
const MAX_CONCURRENT_SCANS: usize = 8;
const SCAN_TIMEOUT: Duration = Duration::from_secs(60);

/// The two results of one rule for one object, such as `pass`. Empty means no result.
#[derive(Default)]
struct ResultPair {
    kyverno: String,
    lintel: String,
    /// Why lintel's result is an error, if it is one.
    error: Option<String>,
}

/// The results for one object, by `policy/rule`.
type ResultsByRule = BTreeMap<String, ResultPair>;

impl Preflight {
    /// Reports each result that differs, and returns the number of results that were compared.
    pub(super) async fn compare_reports(
        &mut self,
        set: &PolicySet,
        resolver: &Resolver,
    ) -> anyhow::Result<usize> {
        let cluster = self.cluster.clone();
        let set = set.for_scans();
        let discovery = cluster.discovery();
        let (label, value) = MANAGED_BY_LABEL;

        let mut compared = 0;
        for (api_version, kind) in REPORT_KINDS {
            let Some(resource) = discovery.find(Gvk::new(api_version, kind)) else {
                continue;
            };
            let mut pages =
                Pages::new(resource, "").with_label_selector(format!("{label}={value}"));
            while let Some(page) = pages
                .next(&cluster)
                .await
                .context("cannot list the reports")?
            {
                for reports in page.chunks(MAX_CONCURRENT_SCANS) {
                    let scans = reports
                        .iter()
                        .map(|report| self.rescan(report, &set, resolver));
                    let scanned = try_join_all(scans).await?;
                    for (report, results) in reports.iter().zip(scanned) {
                        compared += results.len();
                        self.report_differences(report, &results);
                    }
                }
            }
        }
        Ok(compared)
    }

    fn report_differences(&mut self, report: &Value, results: &ResultsByRule) {
        for (rule, pair) in results {
            let ResultPair {
                kyverno,
                lintel,
                error,
            } = pair;
            if kyverno == lintel {
                continue;
            }
            // A skipped rule has the same effect as a rule that does not apply.
            let has_no_effect = |result: &str| matches!(result, "" | "skip");
            let severity = if has_no_effect(kyverno) && has_no_effect(lintel) {
                Severity::Note
            } else {
                Severity::Blocker
            };
            let mut message = format!(
                "{rule}: Kyverno reports {}, and lintel {}",
                describe(kyverno),
                describe(lintel)
            );
            if let Some(error) = error {
                message += &format!(": {error}");
            }
            let subject = Subject::from_report(report).id;
            self.add_finding(Topic::Verdict, severity, subject, message);
        }
    }

    /// Scans the object of one of Kyverno's reports, and pairs up the results. There are none if
    /// the object has been deleted or recreated.
    async fn rescan(
        &self,
        kyverno_report: &Value,
        set: &PolicySet,
        resolver: &Resolver,
    ) -> anyhow::Result<ResultsByRule> {
        let mut results = ResultsByRule::new();
        let subject = Subject::from_report(kyverno_report);
        let object = match self.cluster.get(&subject.id).await {
            Err(Error::UnknownKind(_)) => None,
            found => found.with_context(|| format!("cannot read {}", subject.id))?,
        };
        let Some(object) = object.filter(|object| object.uid() == subject.uid) else {
            return Ok(results);
        };
        let raw_request = self.cluster.synthetic_request(&object, Operation::Create);
        let Some(request) = Request::new(&raw_request) else {
            return Ok(results);
        };

        let scan = |cx: &EvalContext| {
            let engine = Engine {
                set,
                cx,
                mode: Mode::Trigger,
            };
            engine.scan(&request)
        };
        let mut cx = resolver.eval_context(Tenant::Cluster, Instant::now(), SCAN_TIMEOUT);
        let findings = resolver.resolve(&mut cx, scan).await;

        for result in kyverno_report.list(&["results"]) {
            // A result that only admission can produce has nothing to be compared with.
            let is_scanned = report::find_rule(set, result, subject.kind())
                .is_some_and(|(policy, rule)| policy.scans_rule(rule));
            if is_scanned {
                let pair = results.entry(rule_name(result)).or_default();
                pair.kyverno = result.text(&["result"]).into();
            }
        }
        for finding in &findings {
            let result = report::to_result(finding, cx.now);
            let pair = results.entry(rule_name(&result)).or_default();
            pair.lintel = result.text(&["result"]).into();
            if let Verdict::Error(error) = &finding.verdict {
                pair.error = Some(error.clone());
            }
        }
        Ok(results)
    }
}

/// `policy/rule`, or only `policy` for a result without a rule.
fn rule_name(result: &Value) -> String {
    let report::ResultKey { policy, rule, .. } = report::result_key(result);
    format!("{policy}/{rule}").trim_end_matches('/').to_owned()
}

fn describe(result: &str) -> &str {
    if result.is_empty() { "nothing" } else { result }
}
