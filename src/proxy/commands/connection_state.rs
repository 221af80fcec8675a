//! Commands that change or describe the connection. Each is put to Redis, and the session follows.

use crate::command::Kind;
use crate::proxy::client::Client;
use crate::proxy::dispatch::{Call, Step};
use crate::proxy::hub::Hub;
use crate::resp::{Limits, OwnedRequest, encode, frame, is_keyword};
use crate::session::ReplyMode;
use crate::upstream::LinkKey;

/// Has the session follow `call` once Redis has answered it, and answers the client.
pub(in crate::proxy) fn follower(
    call: Call<'_>,
) -> impl FnOnce(&mut Client, &mut Hub, &[u8]) + use<> {
    let (kind, request) = (call.kind, call.request.to_owned());
    move |client, hub, reply| {
        let answer = client.session.apply(kind, request.as_request(), reply, hub.now());
        if !client.take_user_seat(hub) {
            return;
        }
        client.answer(&answer);
        if matches!(kind, Kind::Auth | Kind::Hello | Kind::Select) {
            client.ask_for_witness(hub);
        }
    }
}

impl Client {
    /// For a command that needs no link of the client's own.
    pub(in crate::proxy) fn follow(&mut self, hub: &mut Hub, call: Call<'_>) -> Step {
        self.consult(hub, call.request, follower(call))
    }

    /// For a command that leaves something on the link.
    pub(in crate::proxy) fn follow_alone(&mut self, hub: &mut Hub, call: Call<'_>) -> Step {
        self.ask_alone(hub, call.request, follower(call))
    }

    /// AUTH, HELLO and SELECT. The client's later requests take the links of its new profile.
    ///
    /// They are tried on the gate even if the client has a link of its own, because a HELLO that
    /// fails can still have changed the user.
    pub(in crate::proxy) fn change_profile(&mut self, hub: &mut Hub, call: Call<'_>) -> Step {
        if let Some(step) = self.leave_to_redis_if_subscribed(hub, call) {
            return step;
        }
        let request = call.request.to_owned();
        let follow = follower(call);
        self.rehearse(hub, call, move |client, hub, reply| {
            if client.own_link.is_some() && !frame::is_error(reply) {
                let step = client.ask_alone(hub, request.as_request(), follow);
                client.or_fail(hub, step);
            } else {
                follow(client, hub, reply);
            }
        })
    }

    /// In that mode Redis refuses the request unread, so its error is not the one for its arguments.
    fn leave_to_redis_if_subscribed(&mut self, hub: &mut Hub, call: Call<'_>) -> Option<Step> {
        if !self.drain() {
            return Some(Step::Waits);
        }
        self.session.in_subscribed_mode().then(|| self.forward(hub, call))
    }

    /// Finds out from the gate what Redis would say to a command that changes the profile.
    pub(in crate::proxy) fn rehearse(
        &mut self,
        hub: &mut Hub,
        call: Call<'_>,
        then: impl FnOnce(&mut Client, &mut Hub, &[u8]) + 'static,
    ) -> Step {
        if !Limits::UNAUTHENTICATED.allow(call.request) {
            // Redis would close the gate, or the links that later log in with it.
            return self.refuse_unsupported(
                hub,
                call,
                "with over 10 arguments, or one of over 16 KiB",
            );
        }
        let kind = call.kind;
        self.ask_gate(hub, &[], call.request, move |client, hub, reply| {
            if kind == Kind::Select && reply.starts_with(b"-NOAUTH") {
                // Its password has changed. What it has pipelined would run in the old database.
                return client.cut_off(hub);
            }
            then(client, hub, reply)
        })
    }

    pub(in crate::proxy) fn reset(&mut self, hub: &mut Hub, call: Call<'_>) -> Step {
        if !self.drain() {
            return Step::Waits;
        }
        // RESET switches replies back on, in time for its own.
        self.muted = self.session.reply_mode == ReplyMode::SkipNext;
        if self.own_link.is_some() {
            // They may now be logged out, which no profile describes.
            self.own_links().into_iter().for_each(|link| hub.pool.links[link].reusable = false);
            return self.follow_alone(hub, call);
        }
        self.link = LinkKey::default();
        follower(call)(self, hub, b"+RESET\r\n");
        Step::Taken
    }

    /// Redis always replies to the proxy, which drops what the client does not want.
    pub(in crate::proxy) fn set_reply_mode(&mut self, hub: &mut Hub, call: Call<'_>) -> Step {
        if let Some(step) = self.leave_to_redis_if_subscribed(hub, call) {
            return step;
        }
        let modes = [("ON", ReplyMode::On), ("OFF", ReplyMode::Off), ("SKIP", ReplyMode::SkipNext)];
        let word = call.request.arg(2).unwrap_or_default();
        let Some((_, mode)) = modes.into_iter().find(|(name, _)| is_keyword(word, name)) else {
            return self.refuse(hub, Kind::ClientReply, &encode::error("ERR syntax error"));
        };
        // The harmless form tells whether the client may use the command at all.
        let harmless = OwnedRequest::new(["CLIENT", "REPLY", "ON"]);
        self.consult(hub, harmless.as_request(), move |client, _, reply| {
            if frame::is_error(reply) {
                return client.answer(reply);
            }
            if mode == ReplyMode::On || client.session.reply_mode != ReplyMode::Off {
                client.session.reply_mode = mode;
            }
            client.note_reply_mode();
            client.answer(reply);
        })
    }
}
