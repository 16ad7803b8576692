//! Where events are exported to, and the export that a running node's settings ask for.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use stoplog_framework::{ExportStatus, Node, Settings};
use stoplog_provenance::Query;
use stoplog_provenance_export::{Directory, Export, Schedule, Target};

pub(super) fn open(place: &str, settings: &Settings) -> Result<Box<dyn Target>> {
    match place.split_once("://") {
        None => Ok(Box::new(Directory { disk: settings.disk.clone(), path: place.into() })),
        Some(("s3", _)) => bucket(place, settings),
        Some((scheme, _)) => {
            bail!("provenance is exported to a directory or to s3://, not to {scheme}://")
        }
    }
}

#[cfg(feature = "s3")]
fn bucket(url: &str, settings: &Settings) -> Result<Box<dyn Target>> {
    use stoplog_provenance_export::{Bucket, BucketAccess};
    let access = BucketAccess {
        endpoint: settings.export_endpoint.clone().map(|url| url.0),
        region: settings.export_region.clone(),
        access_key: settings.export_access_key.clone(),
        secret_key: settings.export_secret_key.as_ref().map(|key| key.expose().to_owned()),
        use_role: settings.export_uses_role,
    };
    Ok(Box::new(
        Bucket::new(url, access).context("see the settings stoplog.provenance.export.s3.*")?,
    ))
}

#[cfg(not(feature = "s3"))]
fn bucket(url: &str, _: &Settings) -> Result<Box<dyn Target>> {
    bail!("{url} needs a build of stoplog with the feature s3")
}

/// What the settings ask to be exported, and where to. Nothing is touched.
fn plan(settings: &Settings) -> Result<Option<(Query, Box<dyn Target>)>> {
    let Some(place) = &settings.export_target else { return Ok(None) };
    let types = settings.export_types.0.iter().map(|name| name.parse());
    let attributes = settings.export_attributes.0.iter().map(|pair| super::filter::attribute(pair));
    let query = Query {
        types: types.collect::<Result<_, _>>().context("stoplog.provenance.export.event.types")?,
        component: settings.export_component.clone(),
        attributes: attributes
            .collect::<Result<_>>()
            .context("stoplog.provenance.export.attributes")?,
        ..Query::default()
    };
    Ok(Some((query, open(place, settings)?)))
}

pub(crate) fn check_export(settings: &Settings) -> Result<()> {
    plan(settings).map(drop)
}

pub(crate) fn schedule_export(node: &Node) -> Result<Option<Arc<Schedule>>> {
    let settings = node.settings();
    let Some((query, target)) = plan(settings)? else { return Ok(None) };
    let export = Export::continuing(node.provenance().clone(), query, target);
    let schedule = Arc::new(Schedule::start(export, settings.export_interval.duration())?);
    let watched = Arc::downgrade(&schedule);
    node.watch_export(move || {
        let status = watched.upgrade()?.status();
        Some(ExportStatus { missed: status.missed, failure: status.failure })
    });
    Ok(Some(schedule))
}
