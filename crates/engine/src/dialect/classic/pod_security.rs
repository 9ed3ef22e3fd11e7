//! `validate.podSecurity`, and the exclusions that it shares with PolicyExceptions.

use lintel_compare::pod_security::{Control, ControlScope, Exclusion, Level};
use lintel_object::{FieldError, FieldPath};

use super::spec::PodSecuritySpec;
use crate::dialect::{each, refuse_if};
use crate::model::PodSecurity;

pub fn compile(spec: &PodSecuritySpec, at: &FieldPath) -> Result<PodSecurity, FieldError> {
    let Some(level) = spec.level else {
        return Err(FieldError::new(at, "`level` is required"));
    };
    check_exclusions(&spec.exclude, level, &at.key("exclude"))?;
    let Some(minor_version) = parse_minor_version(&spec.version) else {
        let message = "use `latest`, or a version from `v1.19` on";
        return Err(FieldError::new(&at.key("version"), message));
    };
    let level_name = format!("{level:?}").to_lowercase();
    Ok(PodSecurity {
        level,
        minor_version,
        label: format!("{level_name}:{}", spec.version),
        exclusions: spec.exclude.clone(),
    })
}

fn parse_minor_version(version: &str) -> Option<u32> {
    if version.is_empty() || version == "latest" {
        return Some(u32::MAX);
    }
    let minor = version.strip_prefix("v1.")?.parse().ok()?;
    (minor >= 19).then_some(minor)
}

pub fn check_exclusions(
    exclusions: &[Exclusion],
    level: Level,
    at: &FieldPath,
) -> Result<(), FieldError> {
    each(exclusions, at, |exclusion, at| {
        check_exclusion(exclusion, level, at)
    })?;
    Ok(())
}

fn check_exclusion(exclusion: &Exclusion, level: Level, at: &FieldPath) -> Result<(), FieldError> {
    use Control::*;
    match exclusion.control_name.scope() {
        ControlScope::Pod => refuse_if(
            !exclusion.images.is_empty(),
            &at.key("images"),
            "this control is about the whole Pod, so it takes no images",
        )?,
        ControlScope::Containers => {
            refuse_if(
                exclusion.images.is_empty(),
                at,
                "this control is about containers, so it needs `images`",
            )?;
        }
        ControlScope::Both => {}
    }

    let is_restricted_only = matches!(
        exclusion.control_name,
        VolumeTypes | PrivilegeEscalation | RunningAsNonRoot | RunningAsNonRootUser
    );
    refuse_if(
        is_restricted_only && level == Level::Baseline,
        &at.key("controlName"),
        "the baseline level does not have this control",
    )?;

    let missing_field = if exclusion.values.is_empty() {
        "values"
    } else {
        "restrictedField"
    };
    refuse_if(
        exclusion.restricted_field.is_empty() != exclusion.values.is_empty(),
        &at.key(missing_field),
        "`restrictedField` and `values` go together",
    )
}
