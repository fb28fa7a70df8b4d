//! The way of a request: count it, draw a fault, hand it to its provider, hold back the reply.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{
    Counts, Fcm, Google, GoogleCounts, Mail, Nasa, OneSignal, OneSignalCounts, Provider,
    PushService, Received, Receiver, RecordedRequest, Reply, Route, control,
    faults::Script,
    google::batch,
    http::{Answer, Outcome, Request},
    page,
    record::Journal,
    route::PROVIDERS,
};

#[derive(Clone, Copy, Default)]
pub(crate) struct Latency {
    pub per_request: [Duration; PROVIDERS],
    pub per_event: Duration,
}

#[derive(Default)]
pub(crate) struct World {
    pub google: Google,
    pub onesignal: OneSignal,
    pub fcm: Fcm,
    pub push_service: PushService,
    pub receiver: Receiver,
    pub nasa: Nasa,
    pub summaries: Mutex<Vec<RecordedRequest>>,
    pub mails: Mutex<Vec<Mail>>,
    pub journal: Journal,
    pub script: Script,
    pub latency: Mutex<Latency>,
    pub names: Mutex<Option<Arc<page::Names>>>,
}

impl World {
    pub fn counts(&self) -> Counts {
        let tally = *self.journal.tally.lock();
        let [google, onesignal, nasa, summary, fcm, web_push, webhook, mail] = tally.providers;
        Counts {
            google: GoogleCounts {
                requests: google.requests,
                batch_requests: tally.batches,
                token_requests: tally.tokens,
                in_flight: google.in_flight,
                peak_in_flight: google.peak_in_flight,
                ..self.google.counts()
            },
            onesignal: OneSignalCounts {
                calls: onesignal.requests,
                in_flight: onesignal.in_flight,
                peak_in_flight: onesignal.peak_in_flight,
                ..self.onesignal.counts()
            },
            nasa,
            summary,
            fcm,
            web_push,
            webhook,
            mail,
            faults: self.script.fired(None),
        }
    }

    pub fn received(&self, student: &str) -> Vec<Received> {
        let (fcm, web) = (self.fcm.received(student), self.push_service.received(student));
        let mut all = [fcm, web, self.receiver.received(student)].concat();
        all.sort_by_key(|one| one.arrived);
        all
    }

    pub async fn handle(&self, request: &Request) -> Outcome {
        let Some(route) = request.route else {
            let answer = match (request.method.as_str(), request.path.as_str()) {
                ("GET", "/") => page::show(self, &request.query).await,
                _ => control::answer(self, request),
            };
            return self.settle(request, answer);
        };
        let _in_flight = self.journal.arrive(route);
        let started = tokio::time::Instant::now();
        let mut events = u32::from(route.is_event());
        let outcome = match route {
            Route::Batch => {
                self.under_script(route, request, self.batch(request, &mut events)).await
            }
            _ => self.call(route, request).await,
        };
        let latency = *self.latency.lock();
        let latency = latency.per_request[route.provider() as usize] + latency.per_event * events;
        if !latency.is_zero() {
            tokio::time::sleep_until(started + latency).await;
        }
        outcome
    }

    pub async fn under_script(
        &self,
        route: Route,
        request: &Request,
        apply: impl Future<Output = Outcome>,
    ) -> Outcome {
        self.journal.record(route, request);
        let drawn = self.script.draw(route, request, |who| match route.provider() {
            Provider::Google => self.google.concerns(request, who),
            Provider::OneSignal => OneSignal::concerns(request, who),
            Provider::WebPush => request.path.contains(who),
            Provider::Fcm | Provider::Webhook | Provider::Mail => {
                String::from_utf8_lossy(&request.body).contains(who)
            }
            Provider::Nasa | Provider::Summary => false,
        });
        self.journal.faulted.lock().extend(drawn.is_some().then_some(request.arrived));
        self.script.play(drawn, apply).await
    }

    async fn call(&self, route: Route, request: &Request) -> Outcome {
        let apply = async {
            let answer = match route {
                Route::Notifications => Ok(self.onesignal.answer(request)),
                Route::Apod => self.nasa.current(request),
                Route::ApodLegacy => self.nasa.legacy(request),
                Route::Summaries => self.summary(request),
                Route::FcmToken => self.fcm.token(request),
                Route::FcmSend => self.fcm.send(request),
                Route::WebPush => self.push_service.push(request),
                Route::Webhook => self.receiver.receive(request),
                _ => Ok(self.google.answer(route, request)),
            };
            self.settle(request, answer)
        };
        self.under_script(route, request, apply).await
    }

    async fn batch(&self, request: &Request, events: &mut u32) -> Outcome {
        let parts = match batch::split(&self.google, request) {
            Ok(parts) => parts,
            Err(refusal) => return self.settle(request, Err(refusal)),
        };
        let mut replies = Vec::with_capacity(parts.len());
        for part in &parts {
            let outcome = match part.call.clone() {
                Ok(route) => {
                    *events += u32::from(route.is_event());
                    self.call(route, &part.request).await
                }
                Err(refusal) => self.settle(&part.request, Err(refusal)),
            };
            match outcome {
                Outcome::Reply(reply) => replies.push((part, reply)),
                Outcome::Drop => {}
                Outcome::Trickle => return Outcome::Trickle,
            }
        }
        Outcome::Reply(batch::join(&self.google, &replies))
    }

    fn summary(&self, request: &Request) -> Answer {
        request
            .json::<Value>()
            .map_err(|why| Reply::json(400, &json!({"error": why})).violation(why))?;
        self.summaries.lock().push(RecordedRequest::new(Route::Summaries, request));
        Ok(Reply::json(200, &json!({})))
    }

    fn settle(&self, request: &Request, answer: Answer) -> Outcome {
        let (Ok(reply) | Err(reply)) = answer;
        if let Some(why) = &reply.violation {
            self.journal.violation(request, why);
        }
        Outcome::Reply(reply)
    }
}
