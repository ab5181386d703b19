//! The parts of the policy that need no baseline: floors, ceilings, required facts and waivers.

use itertools::Itertools;

use super::Terms;
use crate::model::policy::{Requirements, Scope, Waiver};
use crate::model::words::{self, figure};
use crate::model::{Code, Evidence, Fact, FactKind, Finding, Series, Severity, size, stats};

pub fn check(terms: &Terms, profile: Option<&str>, evidence: &Evidence, series: &[Series]) -> Vec<Finding> {
    let floors = terms.policy.floor.iter().map(|floor| (floor.scope(), Bound::Floor(floor.busbw_gbs.0)));
    let ceilings = terms.policy.ceiling.iter().map(|ceiling| (ceiling.scope(), Bound::Ceiling(ceiling.time_us.0)));
    let mut findings = requirements(&terms.policy.require, evidence);
    for (scope, bound) in floors.chain(ceilings) {
        let unused = |why| Finding::new(Code::PolicyUnused, format!("the {bound} {why}"));
        if profile.is_none() && scope.profile.is_some() {
            findings.push(unused("names a profile, and no baseline is in use"));
        }
        if !is_in_play(&scope, terms, profile) {
            continue;
        }
        let unknown = || {
            let message = format!("the input has no rows at the sizes of the policy's {bound}");
            Finding::new(Code::RequirementUnknown, message).note_if(terms.is_partial)
        };
        let series = series.iter().filter(|series| scope.covers(profile, Some(series.key.collective))).collect_vec();
        let figures =
            evidence.figures().filter(|figures| scope.covers(profile, Some(figures.collective))).collect_vec();
        findings.extend((series.is_empty() && figures.is_empty()).then(|| unused("matched nothing")));
        for (collective, all) in &series.into_iter().sorted_by_key(|s| s.key.collective).chunk_by(|s| s.key.collective)
        {
            let measured = all.map(|series| (series, values(series, &scope, bound)));
            let measured = measured.filter(|(_, values)| !values.is_empty()).collect_vec();
            findings.extend(measured.is_empty().then(|| unknown().about(collective)));
            for (series, values) in measured {
                findings.extend(bound.breach(&scope, &values).map(|finding| finding.of_series(&series.key)));
            }
        }
        for figures in figures {
            // A peak under the floor puts every size under it, but a peak over it speaks for no size.
            let reaches_scope = figures.benchmark_arguments.max_bytes >= scope.min_bytes;
            let peak = figures.peak().filter(|_| matches!(bound, Bound::Floor(_)) && reaches_scope);
            let any_size = Scope { min_bytes: None, max_bytes: None, ..scope };
            let breach = peak.and_then(|peak| bound.breach(&any_size, &[(0, peak)]));
            let finding = breach.or_else(|| (peak.is_none() || scope.names_sizes()).then(unknown));
            findings.extend(finding.map(|finding| finding.about(figures.collective)));
        }
    }
    findings
}

/// A rule for another profile, or for a collective that was left out, is not expected to match.
fn is_in_play(scope: &Scope, terms: &Terms, profile: Option<&str>) -> bool {
    scope.covers_profile(profile) && scope.collective.is_none_or(|collective| terms.selection.includes(collective))
}

#[derive(Clone, Copy, strum::Display)]
enum Bound {
    #[strum(to_string = "floor of {0} GB/s")]
    Floor(f64),
    #[strum(to_string = "ceiling of {0} us")]
    Ceiling(f64),
}

/// The bandwidth or time at each size in scope, by the quicker placement.
fn values(series: &Series, scope: &Scope, bound: Bound) -> Vec<(u64, f64)> {
    let value = |(size, times): (u64, Vec<[f64; 2]>)| {
        let time_us = stats::least([0, 1].map(|placement| stats::median(times.iter().map(|pair| pair[placement]))));
        (size, if let Bound::Floor(_) = bound { series.busbw(size, time_us) } else { time_us })
    };
    series.pooled_times().into_iter().filter(|&(size, _)| scope.covers_size(size)).map(value).collect()
}

impl Bound {
    fn breach(self, scope: &Scope, values: &[(u64, f64)]) -> Option<Finding> {
        let (code, unit, sign, limit) = match self {
            Self::Floor(gbs) => (Code::BelowFloor, "GB/s", -1.0, gbs),
            Self::Ceiling(us) => (Code::AboveCeiling, "us", 1.0, us),
        };
        let (best, worst) = values.iter().map(|&(_, value)| sign * value).minmax().into_option()?;
        let judged = if scope.names_sizes() { worst } else { best };
        let beyond = values.iter().filter(|&&(_, value)| sign * value > sign * limit).map(|&(size, _)| size);
        let range = beyond.minmax().into_option().filter(|_| scope.names_sizes());
        let place = range.map_or("best".to_owned(), |(min, max)| size::show_range(min, max));
        let finding =
            Finding::new(code, format!("{} {unit} at {place}, against a {self} (policy)", figure(sign * judged)));
        let finding =
            Finding { min_bytes: range.map(|range| range.0), max_bytes: range.map(|range| range.1), ..finding };
        (judged > sign * limit).then_some(finding)
    }
}

fn requirements(required: &Requirements, evidence: &Evidence) -> Vec<Finding> {
    let wanted = [
        (FactKind::Network, required.network.as_deref()),
        (FactKind::GpudirectRdma, required.gpudirect_rdma.map(Fact::switch)),
        (FactKind::Nvls, required.nvls.map(Fact::switch)),
    ];
    let mut findings = Vec::new();
    for (kind, wanted) in wanted.into_iter().filter_map(|(kind, wanted)| Some((kind, wanted?))) {
        let unknown = || {
            Finding::new(
                Code::RequirementUnknown,
                format!("the policy requires {kind} {wanted}, and the input does not show it"),
            )
        };
        findings.extend(evidence.summaries.iter().map(|summary| unknown().in_file(&summary.file)));
        for launch in evidence.measurements().filter(|launch| kind == FactKind::Nvls || launch.hardware.nodes > 1) {
            // NCCL may announce NVLS and still give it no channels, or be silent when it is switched off.
            let by_channels =
                launch.facts.iter().filter(|fact| kind == FactKind::Nvls && fact.kind == FactKind::NvlsChannels);
            let by_channels = by_channels.map(|fact| (Fact::switch(fact.value != "0"), fact)).collect_vec();
            let stated = launch.facts.iter().filter(|fact| fact.kind == kind).map(|fact| (fact.value.as_str(), fact));
            let seen = if by_channels.is_empty() { stated.collect_vec() } else { by_channels };
            findings.extend(seen.is_empty().then(|| unknown().at(&launch.source)));
            for (value, fact) in seen.into_iter().filter(|(value, _)| !value.eq_ignore_ascii_case(wanted)) {
                let message =
                    format!("the policy requires {kind} {wanted}, and it is {value} on {}", words::list(&fact.hosts));
                findings.push(Finding::new(Code::RequirementUnmet, message).at(&fact.source).on_hosts(&fact.hosts));
            }
        }
    }
    findings
}

/// Turns waived regressions into notes. Nothing but a regression can be waived.
pub fn waive(terms: &Terms, profile: Option<&str>, findings: &mut Vec<Finding>) {
    for waiver in terms.policy.waiver.iter().filter(|waiver| is_in_play(&waiver.scope(), terms, profile)) {
        let (reason, expires) = (&waiver.reason, waiver.expires);
        if expires < terms.today {
            findings.push(Finding::new(Code::WaiverExpired, format!("the waiver \"{reason}\" expired on {expires}")));
            continue;
        }
        let mut is_used = false;
        for finding in findings.iter_mut().filter(|finding| covers(waiver, profile, finding)) {
            finding.message = format!("{}; waived until {expires}: {reason}", finding.message);
            (finding.severity, is_used) = (Severity::Note, true);
        }
        findings.extend(
            (!is_used).then(|| Finding::new(Code::PolicyUnused, format!("the waiver \"{reason}\" matched nothing"))),
        );
    }
}

pub fn would_waive(terms: &Terms, finding: &Finding) -> bool {
    terms.policy.waiver.iter().any(|waiver| waiver.expires >= terms.today && covers(waiver, None, finding))
}

fn covers(waiver: &Waiver, profile: Option<&str>, finding: &Finding) -> bool {
    let scope = waiver.scope();
    let is_within = |bytes: Option<u64>| bytes.map_or(!scope.names_sizes(), |bytes| scope.covers_size(bytes));
    let worst = finding.worst_change_percent.or(finding.change_percent);
    let is_small_enough = waiver.max_drop_percent.is_none_or(|most| worst.is_some_and(|change| -change <= most.get()));
    finding.is_error()
        && waiver.code() == Some(finding.code)
        && scope.covers(profile, finding.collective)
        && is_within(finding.min_bytes)
        && is_within(finding.max_bytes)
        && is_small_enough
}
