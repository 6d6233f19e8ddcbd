//! A loopback proxy in front of an emulator, for the failures that no emulator makes. It also
//! checks that no value is sent to any service but the two stores.

use std::io::Read;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tiny_http::{Request, Server};

use crate::{leak, setting};

#[derive(Clone)]
pub enum Answer {
    /// An error in the AWS JSON protocols: its status and code.
    Error(u16, &'static str),
    Body(Value),
    Text(&'static str),
    Status(u16, Value),
    /// The emulator's own answer, after this long.
    Late(std::time::Duration),
    /// The request is never answered.
    Hang,
    /// Chosen from the request's body. With `None`, the emulator answers.
    Chosen(Arc<Choose>),
}

pub type Choose = dyn Fn(&Value) -> Option<Answer> + Send + Sync;

pub struct Proxy {
    pub endpoint: String,
    server: Arc<Server>,
    state: Arc<Mutex<State>>,
}

#[derive(Clone)]
struct Upstream {
    endpoint: String,
    moto_account: Option<String>,
}

#[derive(Default)]
struct State {
    /// An operation, a text that the request must have, and the answer.
    rules: Vec<(String, String, Answer)>,
    /// The `x-amz-target` and body of each request.
    seen: Vec<(String, String)>,
    hung: Vec<Request>,
    /// The number of a request that is never answered, and whether it takes effect.
    cut: Option<(usize, bool)>,
}

fn operation(target: &str) -> &str {
    target.rsplit('.').next().unwrap_or_default()
}

impl Proxy {
    pub fn to(upstream: &str) -> Self {
        Self::start(Upstream { endpoint: upstream.to_owned(), moto_account: None })
    }

    /// Puts every caller in one account of moto, which does not know the keys that MiniStack gives
    /// to functions.
    pub fn to_moto(account: &str) -> Self {
        let endpoint = setting("UNDRIFT_TEST_MOTO");
        Self::start(Upstream { endpoint, moto_account: Some(account.to_owned()) })
    }

    fn start(upstream: Upstream) -> Self {
        let server = Arc::new(Server::http("127.0.0.1:0").unwrap());
        let endpoint = format!("http://{}", server.server_addr());
        let proxy = Self { endpoint, server: server.clone(), state: Arc::default() };
        let state = proxy.state.clone();
        std::thread::spawn(move || {
            for request in server.incoming_requests() {
                let (state, upstream) = (state.clone(), upstream.clone());
                std::thread::spawn(move || serve(request, &state, &upstream));
            }
        });
        proxy
    }

    /// Answers every call of an operation, such as `RestoreSecret`, in the emulator's place.
    pub fn answer(&self, operation: &'static str, answer: Answer) {
        self.answer_about(operation, "", answer);
    }

    /// As [`Proxy::answer`], for the calls whose body has this text, such as a secret's name.
    pub fn answer_about(&self, operation: &str, text: &str, answer: Answer) {
        self.state.lock().unwrap().rules.insert(0, (operation.to_owned(), text.to_owned(), answer));
    }

    /// Lets this many more requests through, and never answers the next or any after it.
    pub fn cut_after(&self, count: usize, takes_effect: bool) {
        let mut state = self.state.lock().unwrap();
        state.cut = Some((state.seen.len() + count, takes_effect));
    }

    pub fn is_hanging(&self) -> bool {
        !self.state.lock().unwrap().hung.is_empty()
    }

    pub fn heal(&self) {
        let mut state = self.state.lock().unwrap();
        state.rules.clear();
        state.cut = None;
    }

    /// The operations that have been called, in order. One of a query protocol is an empty string.
    pub fn seen(&self) -> Vec<String> {
        self.state
            .lock()
            .unwrap()
            .seen
            .iter()
            .map(|(target, _)| operation(target).to_owned())
            .collect()
    }

    pub fn requests(&self, wanted: &str) -> Vec<Value> {
        let state = self.state.lock().unwrap();
        let calls = state.seen.iter().filter(|(target, _)| operation(target) == wanted);
        calls.map(|(_, body)| serde_json::from_str(body).unwrap()).collect()
    }

    pub fn count(&self, operation: &str) -> usize {
        self.requests(operation).len()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.server.unblock();
        let seen = std::mem::take(&mut self.state.lock().unwrap().seen);
        let may_hold_value =
            |it: &str| it.starts_with("secretsmanager.") || it == "AmazonSSM.PutParameter";
        for (target, body) in seen.iter().filter(|(target, _)| !may_hold_value(target)) {
            leak::assert_clean(&format!("a request to {target}"), body);
        }
    }
}

fn serve(mut request: Request, state: &Mutex<State>, upstream: &Upstream) {
    let target = request.headers().iter().find(|header| header.field.equiv("x-amz-target"));
    let target = target.map(|it| it.value.to_string()).unwrap_or_default();
    let mut body = String::new();
    request.as_reader().take(1 << 24).read_to_string(&mut body).unwrap();
    let (rule, cut) = {
        let mut state = state.lock().unwrap();
        let cut = state.cut.filter(|(number, _)| *number <= state.seen.len());
        state.seen.push((target.clone(), body.clone()));
        (
            state
                .rules
                .iter()
                .find(|(name, text, _)| name == operation(&target) && body.contains(text))
                .map(|rule| rule.2.clone()),
            cut,
        )
    };
    if let Some((_, takes_effect)) = cut {
        if takes_effect {
            forward(&request, &body, upstream);
        }
        return state.lock().unwrap().hung.push(request);
    }
    let rule = match rule {
        Some(Answer::Chosen(choose)) => choose(&body.parse().unwrap()),
        rule => rule,
    };
    let (status, body) = match rule {
        Some(Answer::Hang) => return state.lock().unwrap().hung.push(request),
        Some(Answer::Error(status, code)) => {
            (status, json!({ "__type": code, "Message": "The proxy says so." }).to_string())
        }
        Some(Answer::Body(body)) => (200, body.to_string()),
        Some(Answer::Text(body)) => (200, body.to_owned()),
        Some(Answer::Status(status, body)) => (status, body.to_string()),
        Some(Answer::Late(delay)) => {
            std::thread::sleep(delay);
            forward(&request, &body, upstream)
        }
        None | Some(Answer::Chosen(_)) => forward(&request, &body, upstream),
    };
    respond(request, status, &["x-amzn-requestid: req-1"], &body);
}

/// Tells the client to close the connection. If several arrive at once, `tiny_http` may leave some
/// unread until another ends, and its own `respond` drops the header that says so.
pub(crate) fn respond(request: Request, status: u16, headers: &[&str], body: &str) {
    let length = format!("content-length: {}", body.len());
    let headers = [headers, &["connection: close", &length]].concat().join("\r\n");
    let mut writer = request.into_writer();
    // The caller may have been killed.
    write!(writer, "HTTP/1.1 {status} \r\n{headers}\r\n\r\n{body}")
        .and_then(|()| writer.flush())
        .ok();
}

/// Gives a request the answer of an emulator.
pub(crate) fn pass_on(request: Request, body: &str, endpoint: &str) {
    let upstream = Upstream { endpoint: endpoint.to_owned(), moto_account: None };
    let (status, answer) = forward(&request, body, &upstream);
    respond(request, status, &[], &answer);
}

fn forward(request: &Request, body: &str, upstream: &Upstream) -> (u16, String) {
    let mut call = ureq::post(format!("{}{}", upstream.endpoint, request.url()));
    if let Some(account) = &upstream.moto_account {
        call = call.header("x-moto-account-id", account);
    }
    for header in request.headers() {
        call = call.header(header.field.as_str().as_str(), header.value.as_str());
    }
    let mut answer =
        call.config().http_status_as_error(false).proxy(None).build().send(body).unwrap();
    (answer.status().as_u16(), answer.body_mut().read_to_string().unwrap())
}
