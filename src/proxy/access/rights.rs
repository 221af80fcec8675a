//! Finding out whether a client's user may run a request, without running it.

use crate::proxy::client::Client;
use crate::proxy::dispatch::Step;
use crate::proxy::hub::Hub;
use crate::resp::{OwnedRequest, frame};

impl Client {
    /// Has the gate queue `request` in a MULTI that is never executed. `then` gets Redis's reply,
    /// or `None` if there is no request, or the user may not use MULTI.
    pub(in crate::proxy) fn ask_if_allowed(
        &mut self,
        hub: &mut Hub,
        request: Option<OwnedRequest>,
        then: impl FnOnce(&mut Client, &mut Hub, Option<&[u8]>) + 'static,
    ) -> Step {
        // MULTI is tried alone first. Were it denied, the request behind it would run.
        let multi = OwnedRequest::new(["MULTI"]);
        self.ask_gate(hub, &[], multi.clone().as_request(), move |client, hub, reply| {
            let Some(request) = request.filter(|_| reply == frame::OK) else {
                return then(client, hub, None);
            };
            let hear =
                |client: &mut Client, hub: &mut Hub, reply: &[u8]| then(client, hub, Some(reply));
            let step = client.ask_gate(hub, &[multi], request.as_request(), hear);
            client.or_fail(hub, step);
        })
    }
}
