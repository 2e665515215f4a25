//! Lists an object at a time. kube's `list` holds a whole page, whose size is up to whoever writes the objects.

use std::pin::pin;

use async_stream::try_stream;
use futures_util::{AsyncRead, AsyncReadExt, Stream, TryStreamExt};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use kube::Api;
use kube::api::ListParams;
use kube::core::Request;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::{Error, Object};

/// Each page costs the API server time of its own: in pages of 500, a large listing takes a third longer.
const PAGE_SIZE: u32 = 2000;
const LEAST_READ: usize = 256 << 10;

pub enum Listed {
    Object(Object),
    EndOfPage(ListMeta),
}

pub fn listing(api: Api<Object>, params: ListParams) -> impl Stream<Item = Result<Listed, Error>> + Send {
    let (request, client, mut params) = (Request::new(api.resource_url()), api.into_client(), params.limit(PAGE_SIZE));
    try_stream! {
        loop {
            let body = client.request_stream(request.list(&params).map_err(kube::Error::BuildRequest)?).await?;
            for await listed in page(Box::pin(body)) {
                let listed = listed?;
                if let Listed::EndOfPage(metadata) = &listed {
                    params.continue_token = metadata.continue_.clone().filter(|token| !token.is_empty());
                }
                yield listed;
            }
            if params.continue_token.is_none() {
                break;
            }
        }
    }
}

pub async fn list(api: &Api<Object>, params: ListParams, mut visit: impl FnMut(Object)) -> Result<(), Error> {
    let mut listing = pin!(listing(api.clone(), params));
    while let Some(listed) = listing.try_next().await? {
        if let Listed::Object(object) = listed {
            visit(object);
        }
    }
    Ok(())
}

fn page(body: impl AsyncRead + Unpin) -> impl Stream<Item = Result<Listed, Error>> {
    let (mut json, mut metadata) = (Reader { body, buffer: Vec::new(), start: 0 }, ListMeta::default());
    try_stream! {
        json.expect(b'{').await?;
        while !json.skip(b'}').await? {
            let key: String = json.value().await?;
            json.expect(b':').await?;
            if key == "items" && json.skip(b'[').await? {
                while !json.skip(b']').await? {
                    yield Listed::Object(json.value().await?);
                    json.skip(b',').await?;
                }
            } else if key == "metadata" {
                metadata = json.value().await?;
            } else {
                json.value::<IgnoredAny>().await?;
            }
            json.skip(b',').await?;
        }
        yield Listed::EndOfPage(metadata);
    }
}

struct Reader<R> {
    body: R,
    buffer: Vec<u8>,
    start: usize,
}

impl<R: AsyncRead + Unpin> Reader<R> {
    /// At least doubles what is at hand, so that reading a large value again and again stays linear.
    async fn read_more(&mut self) -> Result<(), Error> {
        self.buffer.drain(..std::mem::take(&mut self.start));
        let wanted = self.buffer.len().max(LEAST_READ) as u64;
        match (&mut self.body).take(wanted).read_to_end(&mut self.buffer).await {
            Ok(0) => Err(Error::Other("the list is cut short, or is not JSON".into())),
            result => result.map(drop).map_err(|error| Error::Other(format!("the list broke off: {error}"))),
        }
    }

    async fn value<T: DeserializeOwned>(&mut self) -> Result<T, Error> {
        loop {
            let mut values = serde_json::Deserializer::from_slice(&self.buffer[self.start..]).into_iter();
            if let Some(Ok(value)) = values.next() {
                self.start += values.byte_offset();
                return Ok(value);
            }
            self.read_more().await?;
        }
    }

    async fn skip(&mut self, mark: u8) -> Result<bool, Error> {
        loop {
            let rest = self.buffer[self.start..].trim_ascii_start();
            if let Some(next) = rest.first() {
                let is_there = *next == mark;
                self.start = self.buffer.len() - rest.len() + usize::from(is_there);
                return Ok(is_there);
            }
            self.read_more().await?;
        }
    }

    async fn expect(&mut self, mark: u8) -> Result<(), Error> {
        self.skip(mark).await?.then_some(()).ok_or_else(|| Error::Other("the answer is not a list".into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn read(json: &str) -> Result<Vec<String>, Error> {
        let describe = |listed| match listed {
            Listed::Object(object) => object.name().to_owned(),
            Listed::EndOfPage(metadata) => metadata.continue_.unwrap_or_default(),
        };
        page(json.as_bytes()).map_ok(describe).try_collect().await
    }

    const LIST: &str = r#""items": [{"metadata":{"name":"a"},"n":-1.5,"t":"é\"]},\u00e9"} , {"metadata":{"name":"b"}}],
        "kind":"List","metadata":{"continue":"next"}}"#;

    #[tokio::test]
    async fn a_read_may_end_at_any_byte() {
        for cut in 0..LIST.len() {
            let json = format!("{{{}{LIST}", " ".repeat(LEAST_READ - 1 - cut));
            assert_eq!(read(&json).await.unwrap(), ["a", "b", "next"], "{cut}");
        }
        assert_eq!(read(r#"{"metadata":{},"items":null}"#).await.unwrap(), [""]);
    }

    #[tokio::test]
    async fn a_list_that_is_cut_short_is_no_list() {
        for (end, _) in LIST.char_indices() {
            assert!(read(&format!("{{{}", &LIST[..end])).await.is_err(), "{end}");
        }
        assert!(read("<html>").await.is_err());
    }
}
