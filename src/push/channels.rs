//! The channels in use: their clients, and how many calls each has room for.

use std::sync::Arc;

use attendrix_clients::channels::Channel;
use attendrix_rules::pacing::Pacer;
use attendrix_rules::push::route::ChannelKind;

use super::{Lane, Pushes};
use crate::error::{Error, Result};
use crate::settings;
use crate::worker::mail_turns::{self, MailKind};
use crate::worker::{Feature, Turn};

/// Calls frozen ahead for each thread, so that threads stay busy while the next batch is decided.
const AHEAD: usize = 8;
/// Each has a connection of its own, and mail servers allow an account few.
const MAILS: usize = 3;

#[derive(Default)]
pub struct Channels {
    pub in_use: Vec<ChannelKind>,
    /// These two are by kind. A channel that is not in use has no client.
    clients: [Option<Result<Arc<dyn Channel>>>; ChannelKind::ALL.len()],
    pacers: [Pacer; ChannelKind::ALL.len()],
    built_at_reload: Option<u64>,
}

impl Channels {
    /// Follows the settings and the credentials. A client lasts until they change, since it keeps
    /// tokens and what it has learnt of its services.
    pub fn refresh(&mut self, turn: &mut Turn<Pushes>) -> Result<()> {
        if self.built_at_reload != Some(turn.reloads) {
            self.in_use = settings::CHANNELS.list(ChannelKind::list)?;
            self.clients = ChannelKind::ALL
                .map(|kind| self.in_use.contains(&kind).then(|| turn.credentials.channel(kind)));
            turn.show_only(|name| self.in_use.iter().any(|kind| kind.name() == name));
            self.faults().for_each(|error| turn.note_error(error));
            self.built_at_reload = Some(turn.reloads);
        }
        // A file that a client needs, such as attendrix.ca_file, may appear with no reload.
        for (kind, client) in ChannelKind::ALL.into_iter().zip(&mut self.clients) {
            if let Some(Err(_)) = client {
                *client = Some(turn.credentials.channel(kind));
            }
        }
        Ok(())
    }

    fn faults(&self) -> impl Iterator<Item = &Error> {
        self.clients.iter().flatten().filter_map(|client| client.as_ref().err())
    }

    pub fn client(&self, kind: ChannelKind) -> Option<&Arc<dyn Channel>> {
        self.clients[kind as usize].as_ref()?.as_ref().ok()
    }

    /// Whether a call by this channel could not be made now, or probably not with success.
    pub fn is_troubled(&self, turn: &mut Turn<Pushes>, kind: ChannelKind) -> bool {
        self.client(kind).is_none() || turn.is_troubled(kind.name())
    }

    /// The channel at whose pace pushes are decided, if there is one: a push that waits undecided
    /// costs least, and is worded with the latest facts. But it holds up those behind it, and is in
    /// no inbox yet. So with several channels, or one that is slow or in trouble, pushes are decided
    /// when due, and wait as calls. OneSignal alone sets the pace even in an outage.
    pub fn pace_setter(&self, turn: &mut Turn<Pushes>) -> Result<Option<ChannelKind>> {
        match self.in_use[..] {
            [ChannelKind::OneSignal] => {
                self.faults().next().cloned().map_or(Ok(Some(ChannelKind::OneSignal)), Err)
            }
            [only] if only != ChannelKind::Email && !self.is_troubled(turn, only) => Ok(Some(only)),
            _ => Ok(None),
        }
    }

    /// How many calls may be claimed now. If none, a reply or a timer brings the next turn.
    pub fn room(&mut self, turn: &mut Turn<Pushes>, kind: ChannelKind, lane: Lane) -> usize {
        let by_breaker = match (&self.clients[kind as usize], kind) {
            // Its calls are only passed on.
            (None, _) => return turn.room_despite_breaker().min(AHEAD * Pushes::threads()),
            (Some(Err(_)), _) => 0,
            (_, ChannelKind::WebPush) => turn.room_despite_breaker(),
            _ => turn.room(kind.name()),
        };
        match kind {
            _ if by_breaker == 0 => 0,
            ChannelKind::Email => by_breaker.min(mail_room(turn)),
            _ => by_breaker.min(self.paced_room(turn, kind, lane)),
        }
    }

    fn paced_room(&mut self, turn: &mut Turn<Pushes>, kind: ChannelKind, lane: Lane) -> usize {
        // Any one second holds at most 85% of the limit at the steady rate, two bursts of 3%, and
        // the 8% that may have been waiting for a thread.
        let (limit, pacer) = (limit_of(kind), &mut self.pacers[kind as usize]);
        let burst = (limit * 3 / 100).max(1);
        pacer.set(calls_per_minute(kind), burst as u32);
        let by_rate = pacer.available();
        if by_rate < burst.div_ceil(2) {
            turn.wake_in(pacer.time_until(burst.div_ceil(2)));
            return 0;
        }
        let ahead = AHEAD * Pushes::threads();
        let most_waiting = if limit == 0 { ahead } else { (limit * 8 / 100).clamp(1, ahead) };
        let mut waiting = turn.waiting(kind.name());
        // Bulk that waits for a thread takes no room from urgent calls, which go ahead of it.
        if lane == Lane::Urgent {
            let own = turn.in_flight().filter(|request| request.provider == kind.name());
            waiting = waiting.min(own.filter(|request| request.urgent).count());
        }
        // Few large batches cost less than many small ones.
        if waiting > most_waiting / 2 {
            return 0;
        }
        (most_waiting - waiting).min(by_rate)
    }

    pub fn spend(&mut self, kind: ChannelKind) {
        match kind {
            ChannelKind::Email => mail_turns::note_mail(MailKind::News),
            _ => self.pacers[kind as usize].spend(1),
        }
    }
}

fn mail_room(turn: &mut Turn<Pushes>) -> usize {
    let under_way = turn.in_flight().filter(|one| one.provider == ChannelKind::Email.name());
    let free = MAILS.saturating_sub(under_way.count());
    let Some(wait) = mail_turns::wait_for_turn(MailKind::News) else { return free };
    if !wait.is_zero() {
        turn.wake_in(wait);
    }
    free.min(wait.is_zero().into())
}

/// Calls a second; 0 where pacing is lifted. Mail takes turns instead.
fn limit_of(kind: ChannelKind) -> usize {
    match kind {
        ChannelKind::OneSignal => settings::PUSH_RATE.get(),
        ChannelKind::Fcm => settings::FCM_RATE.get(),
        ChannelKind::WebPush => settings::WEB_PUSH_RATE.get(),
        ChannelKind::Webhook => settings::WEBHOOK_RATE.get(),
        ChannelKind::Email => 0,
    }
}

/// The steady rate.
pub fn calls_per_minute(kind: ChannelKind) -> u32 {
    (limit_of(kind) * 60 * 85 / 100) as u32
}
