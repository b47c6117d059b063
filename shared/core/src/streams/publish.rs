//! Storing a message, and knowing that it is stored.

use std::time::Duration;

use async_nats::Request;
use async_nats::jetstream::{ErrorCode, publish::PublishAck, response::Response};
use tokio::time::{sleep, timeout};

use super::{Message, Stream, Streams};

/// Under the 5 s after which Shopify and others give up.
const ACK_WAIT: Duration = Duration::from_secs(4);

/// A cluster's answer while the first copy of a message is still being committed.
const DUPLICATE_IN_FLIGHT: ErrorCode = ErrorCode(10158);

/// JetStream's word that a message is stored.
#[derive(Clone, Copy, Debug)]
pub struct Stored {
    /// An earlier message with the same id is stored instead.
    pub duplicate: bool,
}

/// The message is not known to be stored. It may be, so trying again must be safe.
#[derive(Clone, Debug, thiserror::Error)]
pub enum PublishError {
    #[error("the stream is full; work off the backlog or raise nats.max_bytes")]
    Full,
    #[error("NATS did not confirm it: {0}")]
    Unconfirmed(String),
}

impl PublishError {
    fn unconfirmed(cause: impl ToString) -> Self {
        Self::Unconfirmed(cause.to_string())
    }
}

impl Streams {
    /// Stores a new event under its id.
    pub async fn store_event(&self, event: &Message) -> Result<Stored, PublishError> {
        let subject = self.subject(Stream::Events, &event.envelope.source);
        self.publish(&subject, &event.envelope.id.to_string(), event).await
    }

    /// Stores a copy in Retries. `cause` names the occasion, so that repeating this step adds no second copy.
    pub async fn store_retry(
        &self,
        destination: &str,
        cause: &str,
        copy: &Message,
    ) -> Result<Stored, PublishError> {
        let message_id = format!("{destination}.{}.{cause}", copy.envelope.id);
        self.publish(&self.subject(Stream::Retries, destination), &message_id, copy).await
    }

    /// Stores a dead letter under its verdict, unless it is there.
    pub async fn store_letter(
        &self,
        destination: &str,
        copy: &Message,
    ) -> Result<Stored, PublishError> {
        let subject = self.letter_subject(destination, copy.envelope.id);
        let verdict = copy.letter.as_ref().map_or("", |letter| letter.verdict.as_str());
        let message_id = format!("{destination}.{}.{verdict}", copy.envelope.id);
        // JetStream forgets ids after two minutes. If the look-up fails, a second letter does no harm.
        if let Ok(dead) = self.handle(Stream::Dead).await
            && let Ok(last) = dead.get_last_raw_message_by_subject(&subject).await
            && last
                .headers
                .get(async_nats::header::NATS_MESSAGE_ID)
                .is_some_and(|id| id.as_str() == message_id)
        {
            return Ok(Stored { duplicate: true });
        }
        self.publish(&subject, &message_id, copy).await
    }

    async fn publish(
        &self,
        subject: &str,
        message_id: &str,
        message: &Message,
    ) -> Result<Stored, PublishError> {
        // The client would queue it, and the sender would wait for nothing.
        if !self.is_connected() {
            return Err(PublishError::unconfirmed("not connected"));
        }
        let confirmed = async {
            loop {
                let request = Request::new()
                    .headers(message.nats_headers(message_id))
                    .payload(message.body.clone());
                let reply =
                    self.client.send_request(subject.to_owned(), request.timeout(None)).await;
                let reply = reply.map_err(PublishError::unconfirmed)?;
                match confirmation(&reply.payload) {
                    Some(answer) => return answer,
                    None => sleep(Duration::from_millis(10)).await,
                }
            }
        };
        timeout(ACK_WAIT, confirmed)
            .await
            .unwrap_or_else(|_| Err(PublishError::unconfirmed("no answer in 4 s")))
    }
}

/// `None` means ask again.
fn confirmation(reply: &[u8]) -> Option<Result<Stored, PublishError>> {
    Some(match serde_json::from_slice::<Response<PublishAck>>(reply) {
        // A cluster can call a message that it never stored a duplicate, of sequence 0.
        Ok(Response::Ok(ack)) if ack.sequence == 0 => Err(PublishError::unconfirmed("sequence 0")),
        Ok(Response::Ok(ack)) => Ok(Stored { duplicate: ack.duplicate }),
        Ok(Response::Err { error }) if error.error_code() == DUPLICATE_IN_FLIGHT => return None,
        Ok(Response::Err { error }) if error.to_string().contains("maximum bytes exceeded") => {
            Err(PublishError::Full)
        }
        Ok(Response::Err { error }) => Err(PublishError::unconfirmed(error)),
        Err(error) => Err(PublishError::unconfirmed(error)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_real_sequence_counts_as_stored() {
        let read = |reply: &str| confirmation(reply.as_bytes());
        assert!(matches!(read(r#"{"stream":"s","seq":7}"#), Some(Ok(Stored { duplicate: false }))));
        assert!(matches!(
            read(r#"{"stream":"s","seq":7,"duplicate":true}"#),
            Some(Ok(Stored { duplicate: true }))
        ));
        assert!(matches!(read(r#"{"stream":"s","seq":0,"duplicate":true}"#), Some(Err(_))));
        assert!(matches!(read(""), Some(Err(_))));
        assert!(read(r#"{"error":{"code":409,"err_code":10158},"stream":"s","seq":0}"#).is_none());
    }
}
