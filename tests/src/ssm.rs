//! A strict fake of Parameter Store's HTTP API on loopback, written from AWS's documentation and
//! API model. It has what the emulators lack. It checks no signature, and encrypts nothing.
//! It passes the calls to any other service on to the account's emulator.

mod parameter;
mod service;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};
use tiny_http::{Request, Server};

use crate::account::Account;
use crate::parameters::Parameters;
pub use service::Behaviour;
use service::Service;

pub struct FakeSsm {
    /// The account, reached through this fake.
    pub account: Account,
    server: Arc<Server>,
    state: Arc<Mutex<State>>,
}

#[derive(Clone, Copy)]
pub enum Failure {
    Throttled,
    Denied,
    /// The call takes effect, and is answered with a server error.
    LostReply,
}

/// A call that came over HTTP. The test's own calls, through [`Parameters`], are not logged.
#[derive(Clone, Debug)]
pub struct Call {
    pub operation: String,
    pub body: Value,
    pub error: Option<&'static str>,
}

struct State {
    service: Service,
    /// An operation, a text that the request must have, the failure, and how many more calls get it.
    failures: Vec<(&'static str, String, Failure, usize)>,
    calls: Vec<Call>,
    malformed: Vec<String>,
}

impl FakeSsm {
    pub fn new(account: &Account, behaviour: Behaviour) -> Self {
        let server = Arc::new(Server::http("127.0.0.1:0").unwrap());
        let state = Arc::new(Mutex::new(State {
            service: Service::new(&account.id, behaviour),
            failures: Vec::new(),
            calls: Vec::new(),
            malformed: Vec::new(),
        }));
        let emulator = account.endpoint.clone();
        let account = account.through(&format!("http://{}", server.server_addr()));
        let fake = Self { account, server: server.clone(), state: state.clone() };
        std::thread::spawn(move || {
            server.incoming_requests().for_each(|it| serve(it, &state, &emulator));
        });
        fake
    }

    /// What sends a process's calls to SSM, and no others, to this fake.
    pub fn variable(&self) -> (&'static str, String) {
        ("AWS_ENDPOINT_URL_SSM", self.account.endpoint.clone())
    }

    /// Fails the next `times` calls of an operation whose body has this text.
    pub fn fail(&self, operation: &'static str, text: &str, failure: Failure, times: usize) {
        self.state().failures.push((operation, text.to_owned(), failure, times));
    }

    pub fn heal(&self) {
        self.state().failures.clear();
    }

    /// The calls since the last time that they were taken.
    pub fn take_calls(&self) -> Vec<Call> {
        std::mem::take(&mut self.state().calls)
    }

    /// As [`Self::take_calls`], counted by operation.
    pub fn take_counts(&self) -> Value {
        let mut counts = BTreeMap::<_, usize>::new();
        for call in self.take_calls() {
            *counts.entry(call.operation).or_default() += 1;
        }
        json!(counts)
    }

    /// Acts as if every deletion had been over 30 seconds ago.
    pub fn free_names(&self) {
        self.state().service.deleted.clear();
    }

    /// How many creates it has refused, as they came within 30 seconds of a deletion.
    pub fn early_creates(&self) -> usize {
        self.state().service.early_creates
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

impl Parameters for FakeSsm {
    fn try_call(&self, operation: &str, body: &Value) -> Result<Value, String> {
        self.state().service.call(operation, body).map_err(|(code, why)| format!("{code}: {why}"))
    }

    fn arn(&self, name: &str) -> String {
        self.account.arn(name)
    }
}

impl Drop for FakeSsm {
    fn drop(&mut self) {
        self.server.unblock();
        if !std::thread::panicking() {
            assert_eq!(self.state().malformed, [""; 0], "AWS would refuse these requests");
        }
    }
}

fn serve(mut request: Request, state: &Mutex<State>, emulator: &str) {
    let target = request.headers().iter().find(|header| header.field.equiv("x-amz-target"));
    let target = target.map(|it| it.value.to_string()).unwrap_or_default();
    // The caller may have been killed.
    let Ok(body) = serde_json::from_reader::<_, Value>(request.as_reader()) else { return };
    let Some(operation) = target.strip_prefix("AmazonSSM.") else {
        return crate::proxy::pass_on(request, &body.to_string(), emulator);
    };
    let mut state = state.lock().unwrap();
    let failure = state.failures.iter_mut().find(|(wanted, text, _, times)| {
        *wanted == operation && *times > 0 && body.to_string().contains(text)
    });
    let failure = failure.map(|(_, _, failure, times)| {
        *times -= 1;
        *failure
    });
    let answer = match failure {
        None => state.service.call(operation, &body),
        Some(Failure::Throttled) => Err(("ThrottlingException", "Rate exceeded")),
        Some(Failure::Denied) => Err(("AccessDeniedException", "no policy allows the action")),
        Some(Failure::LostReply) => {
            state.service.call(operation, &body).and(Err(("InternalServerError", "try again")))
        }
    };
    let error = answer.as_ref().err().copied();
    if let Some(("ValidationException" | "UnknownOperationException", why)) = error {
        state.malformed.push(format!("{operation}: {why}"));
    }
    state.calls.push(Call { operation: operation.into(), body, error: error.map(|it| it.0) });
    let status =
        error.map_or(200, |(code, _)| if code == "InternalServerError" { 500 } else { 400 });
    let answer = answer.unwrap_or_else(|(code, why)| json!({ "__type": code, "message": why }));
    crate::proxy::respond(
        request,
        status,
        &["content-type: application/x-amz-json-1.1"],
        &answer.to_string(),
    );
}
