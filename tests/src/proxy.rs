//! A loopback proxy in front of an emulator, for the failures that no emulator makes.

use std::io::Read;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tiny_http::{Header, Request, Response, Server};

#[derive(Clone)]
pub enum Answer {
    /// An error in the AWS JSON protocols: its status and code.
    Error(u16, &'static str),
    Body(Value),
    /// The request is never answered.
    Hang,
}

pub struct Proxy {
    pub endpoint: String,
    server: Arc<Server>,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    rules: Vec<(&'static str, Answer)>,
    seen: Vec<String>,
    hung: Vec<Request>,
}

impl Proxy {
    pub fn to(upstream: &str) -> Self {
        let server = Arc::new(Server::http("127.0.0.1:0").unwrap());
        let endpoint = format!("http://{}", server.server_addr());
        let proxy = Self { endpoint, server: server.clone(), state: Arc::default() };
        let (state, upstream) = (proxy.state.clone(), upstream.to_owned());
        std::thread::spawn(move || {
            for request in server.incoming_requests() {
                serve(request, &state, &upstream);
            }
        });
        proxy
    }

    /// Answers every call of an operation, such as `RestoreSecret`, in the emulator's place.
    pub fn answer(&self, operation: &'static str, answer: Answer) {
        self.state.lock().unwrap().rules.insert(0, (operation, answer));
    }

    pub fn heal(&self) {
        self.state.lock().unwrap().rules.clear();
    }

    /// The operations that have been called, in order. One of a query protocol is an empty string.
    pub fn seen(&self) -> Vec<String> {
        self.state.lock().unwrap().seen.clone()
    }

    pub fn count(&self, operation: &str) -> usize {
        self.seen().iter().filter(|seen| *seen == operation).count()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.server.unblock();
    }
}

fn serve(mut request: Request, state: &Mutex<State>, upstream: &str) {
    let target = request.headers().iter().find(|header| header.field.equiv("x-amz-target"));
    let operation = target.and_then(|it| it.value.as_str().rsplit('.').next()).unwrap_or_default();
    let mut state = state.lock().unwrap();
    state.seen.push(operation.to_owned());
    let rule = state.rules.iter().find(|(name, _)| *name == operation).map(|rule| rule.1.clone());
    let (status, body) = match rule {
        Some(Answer::Hang) => return state.hung.push(request),
        Some(Answer::Error(status, code)) => {
            (status, json!({ "__type": code, "Message": "The proxy says so." }).to_string())
        }
        Some(Answer::Body(body)) => (200, body.to_string()),
        None => forward(&mut request, upstream),
    };
    let request_id = Header::from_bytes("x-amzn-requestid", "req-1").unwrap();
    // The caller may have been killed.
    request
        .respond(Response::from_string(body).with_status_code(status).with_header(request_id))
        .ok();
}

fn forward(request: &mut Request, upstream: &str) -> (u16, String) {
    let mut body = Vec::new();
    request.as_reader().take(1 << 24).read_to_end(&mut body).unwrap();
    let mut call = ureq::post(format!("{upstream}{}", request.url()));
    for header in request.headers() {
        call = call.header(header.field.as_str().as_str(), header.value.as_str());
    }
    let mut answer =
        call.config().http_status_as_error(false).proxy(None).build().send(&body).unwrap();
    (answer.status().as_u16(), answer.body_mut().read_to_string().unwrap())
}
