//! One user's calls to one API server.

use reqwest::blocking::{Client, RequestBuilder};
use serde_json::{Value, json};

use super::assert_contains;

#[derive(Clone)]
pub struct Api {
    pub url: String,
    pub token: String,
    pub http: Client,
}

#[derive(Debug)]
pub struct Reply {
    pub code: u16,
    pub body: Value,
    pub warnings: Vec<String>,
    pub has_retry_after: bool,
}

impl Reply {
    pub fn is_ok(&self) -> bool {
        (200..300).contains(&self.code)
    }

    pub fn message(&self) -> &str {
        self.body["message"].as_str().unwrap_or_default()
    }

    #[track_caller]
    pub fn ok(self) -> Value {
        assert!(self.is_ok(), "{} {}", self.code, self.body);
        self.body
    }

    #[track_caller]
    pub fn fails(self, code: u16, part: &str) -> Self {
        assert_eq!(self.code, code, "{}", self.body);
        assert_contains(self.message(), part);
        self
    }

    #[track_caller]
    pub fn warns(self, part: &str) -> Value {
        assert_contains(&self.warnings.join("\n"), part);
        self.ok()
    }

    #[track_caller]
    pub fn quiet(self) -> Value {
        assert_eq!(self.warnings, Vec::<String>::new());
        self.ok()
    }
}

pub fn collection_of(service: &Value) -> String {
    format!("/api/v1/namespaces/{}/services", service["metadata"]["namespace"].as_str().unwrap_or("default"))
}

pub fn path_of(service: &Value) -> String {
    format!("{}/{}", collection_of(service), service["metadata"]["name"].as_str().unwrap())
}

impl Api {
    pub fn request(&self, method: &str, path: &str) -> RequestBuilder {
        self.http.request(method.parse().unwrap(), format!("{}{path}", self.url)).bearer_auth(&self.token)
    }

    /// The code is 0 if the API server didn't answer.
    pub fn call(&self, method: &str, path: &str, content_type: &str, body: Option<&Value>) -> Reply {
        let request = self.request(method, path).header("content-type", content_type);
        let response = match request.body(body.map_or_default(Value::to_string)).send() {
            Ok(response) => response,
            Err(error) => {
                let body = json!({"message": format!("{error:?}")});
                return Reply { code: 0, body, warnings: Vec::new(), has_retry_after: false };
            }
        };
        let warning = |header: &reqwest::header::HeaderValue| {
            serde_json::from_slice(&header.as_bytes()["299 - ".len()..]).unwrap()
        };
        let warnings = response.headers().get_all("warning").iter().map(warning).collect();
        let has_retry_after = response.headers().contains_key("retry-after");
        Reply { code: response.status().as_u16(), warnings, has_retry_after, body: response.json().unwrap_or_default() }
    }

    /// Tries again only while the API server's own queues are full, and says how often they were.
    pub fn create_when_admitted(&self, service: &Value) -> (Reply, usize) {
        for turned_away in 0..60 {
            match self.create(service) {
                Reply { code: 429, .. } => std::thread::sleep(std::time::Duration::from_secs(1)),
                reply => return (reply, turned_away),
            }
        }
        panic!("the API server's queues stay full");
    }

    /// Tries again when told to, up to ten times, as client-go does.
    pub fn create_as_client_go(&self, service: &Value) -> Reply {
        let mut reply = self.create(service);
        for _ in 0..10 {
            if !reply.has_retry_after {
                break;
            }
            std::thread::sleep(std::time::Duration::from_secs(1));
            reply = self.create(service);
        }
        reply
    }

    pub fn get(&self, path: &str) -> Reply {
        self.call("GET", path, "application/json", None)
    }

    pub fn post(&self, path: &str, body: &Value) -> Reply {
        self.call("POST", path, "application/json", Some(body))
    }

    pub fn merge(&self, path: &str, patch: &Value) -> Reply {
        self.call("PATCH", path, "application/merge-patch+json", Some(patch))
    }

    pub fn remove(&self, path: &str) -> Reply {
        self.call("DELETE", path, "application/json", None)
    }

    pub fn create(&self, service: &Value) -> Reply {
        self.post(&collection_of(service), service)
    }

    pub fn dry_run(&self, service: &Value) -> Reply {
        self.post(&format!("{}?dryRun=All", collection_of(service)), service)
    }

    pub fn put(&self, service: &Value) -> Reply {
        self.call("PUT", &path_of(service), "application/json", Some(service))
    }

    pub fn server_side_apply(&self, service: &Value) -> Reply {
        self.call(
            "PATCH",
            &format!("{}?fieldManager=gitops", path_of(service)),
            "application/apply-patch+yaml",
            Some(service),
        )
    }

    #[track_caller]
    pub fn stored(&self, service: &Value) -> Value {
        self.get(&path_of(service)).ok()
    }

    #[track_caller]
    pub fn delete(&self, service: &Value) {
        self.remove(&path_of(service)).ok();
    }

    pub fn add_namespace(&self, name: &str, labels: Value) {
        self.post("/api/v1/namespaces", &json!({"metadata": {"name": name, "labels": labels}})).ok();
    }
}
