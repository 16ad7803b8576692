//! S3-compatible storage as a target.

use std::error::Error;
use std::time::Duration;

use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use object_store::path::Path;
use object_store::{ObjectStoreExt, RetryConfig};
use tokio::runtime::{Builder, Runtime};

use crate::{ExportError, Target};

/// How to reach a bucket. What is not set comes from AWS's usual environment variables.
#[derive(Clone, Default)]
pub struct BucketAccess {
    /// The server's URL, if it is not Amazon's.
    pub endpoint: Option<String>,
    /// The region.
    pub region: Option<String>,
    /// The access key's id.
    pub access_key: Option<String>,
    /// Its secret.
    pub secret_key: Option<String>,
    /// Whether, with no key, to ask the machine or its container for the credentials of its role.
    pub use_role: bool,
}

/// A prefix in a bucket.
pub struct Bucket {
    url: String,
    client: AmazonS3,
    prefix: Path,
    runtime: Runtime,
}

impl Bucket {
    /// Takes a URL such as `s3://bucket/prefix`. Nothing is sent until the first file.
    pub fn new(url: &str, access: BucketAccess) -> Result<Self, ExportError> {
        let refuse =
            |problem: &dyn std::fmt::Display| ExportError::Bucket(format!("{url}: {problem}"));
        let place = url.strip_prefix("s3://").unwrap_or_default();
        let (bucket, prefix) = place.split_once('/').unwrap_or((place, ""));
        if bucket.is_empty() {
            return Err(refuse(&"it must be like s3://bucket/prefix"));
        }
        // The caller tries again, so a pass need not.
        let retry = RetryConfig {
            max_retries: 2,
            retry_timeout: Duration::from_secs(60),
            ..Default::default()
        };
        let mut builder = AmazonS3Builder::from_env().with_bucket_name(bucket).with_retry(retry);
        if let Some(endpoint) = &access.endpoint {
            let parsed = reqwest::Url::parse(endpoint)
                .ok()
                .filter(|it| ["http", "https"].contains(&it.scheme()));
            let parsed = parsed
                .ok_or_else(|| refuse(&"its endpoint must start with https:// or http://"))?;
            builder = builder.with_allow_http(parsed.scheme() == "http");
        }
        use AmazonS3ConfigKey::{AccessKeyId, Endpoint, Region, SecretAccessKey};
        let BucketAccess { endpoint, region, access_key, secret_key, use_role } = access;
        for (key, value) in [
            (Endpoint, endpoint),
            (Region, region),
            (AccessKeyId, access_key),
            (SecretAccessKey, secret_key),
        ] {
            builder =
                value.into_iter().fold(builder, |builder, value| builder.with_config(key, value));
        }
        if !use_role && builder.get_config_value(&AccessKeyId).is_none() {
            return Err(refuse(
                &"no access key is set for it, and the use of a role is not turned on",
            ));
        }
        // If the program has chosen another provider, that one does as well.
        #[allow(
            deprecated,
            reason = "ring lacks post-quantum key exchange, but needs only a C compiler"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        Ok(Self {
            url: url.to_owned(),
            client: builder.build().map_err(|cause| refuse(&cause))?,
            prefix: Path::parse(prefix).map_err(|cause| refuse(&cause))?,
            runtime: Builder::new_current_thread().enable_all().build()?,
        })
    }
}

impl Target for Bucket {
    fn put(&self, name: &str, bytes: Vec<u8>) -> Result<(), ExportError> {
        let path = self.prefix.clone().join(name);
        self.runtime.block_on(self.client.put(&path, bytes.into())).map(drop).map_err(|error| {
            let root = std::iter::successors(error.source(), |cause| (*cause).source()).last();
            let root =
                root.map(ToString::to_string).filter(|root| !error.to_string().contains(root));
            ExportError::Bucket(format!(
                "{}: {error}{}",
                self.url,
                root.map_or(String::new(), |it| format!(": {it}"))
            ))
        })
    }
}
