//! Reading and deleting what the streams hold.

use std::ops::Range;
use std::time::Duration;

use async_nats::Subject;
use bytes::Bytes;
use hookonce_core::id::{EventId, Occurrence};
use hookonce_streams::{Message, Scanned, Stream, Unreadable};
use jiff::Timestamp;

use crate::{Admin, control::FAR_OFF, input::EventSelection};

/// Ingest's clock says when an event was received, and NATS's when it was stored.
pub const CLOCK_SKEW: Duration = Duration::from_secs(60);

/// A message and where it is.
pub struct Found {
    pub stream: Stream,
    pub sequence: u64,
    pub subject: Subject,
    pub message: Message,
}

impl Found {
    /// Whose copy this is, in Retries or Dead.
    pub fn destination(&self) -> Option<&str> {
        self.subject.split('.').nth(2).filter(|_| self.stream != Stream::Events)
    }

    /// Where the event is, or was, in Events.
    pub fn first_sequence(&self) -> u64 {
        self.message.origin.as_ref().map_or(self.sequence, |origin| origin.sequence)
    }

    /// What is not an event is passed over. One of a newer format is an error, as it may be the one sought.
    fn new(
        stream: Stream,
        sequence: u64,
        subject: Subject,
        read: Result<Message, Unreadable>,
    ) -> anyhow::Result<Option<Self>> {
        match read {
            Ok(message) => Ok(Some(Self { stream, sequence, subject, message })),
            Err(Unreadable::Damaged(_)) => Ok(None),
            Err(newer) => anyhow::bail!("message {sequence} in {}: {newer}", stream.as_str()),
        }
    }
}

impl Admin {
    /// The event with its body, if that is what `sequence` still holds.
    pub(crate) async fn read(
        &self,
        stream: Stream,
        sequence: u64,
        id: EventId,
    ) -> anyhow::Result<Option<Found>> {
        let Some(raw) = self.streams.raw(stream, sequence.max(1), None).await? else {
            return Ok(None);
        };
        let message = Message::read(Some(&raw.headers), raw.payload);
        let found = Found::new(stream, sequence, raw.subject, message)?;
        Ok(found.filter(|found| found.message.envelope.id == id))
    }

    /// Visits a subject without a consumer, which a work queue such as Retries would refuse.
    /// Oldest first and without bodies, as far as `end`.
    async fn step_through(
        &self,
        stream: Stream,
        subject: &str,
        end: u64,
        mut visit: impl FnMut(Found),
    ) -> anyhow::Result<()> {
        let mut next = 1;
        while next < end
            && let Some(raw) = self.streams.raw(stream, next, Some(subject)).await?
        {
            next = raw.sequence + 1;
            let message = Message::read(Some(&raw.headers), Bytes::new());
            Found::new(stream, raw.sequence, raw.subject, message)?.map(&mut visit);
        }
        Ok(())
    }

    /// Visits the copies that wait for a destination, or with `*` for any.
    pub(crate) async fn each_retry(
        &self,
        destination: &str,
        visit: impl FnMut(Found),
    ) -> anyhow::Result<()> {
        let subject = self.streams.subject(Stream::Retries, destination);
        let end = self.sequences(Stream::Retries).await?.end;
        self.step_through(Stream::Retries, &subject, end, visit).await
    }

    /// An occurrence's dead letters at a destination, or with `*` at any. Oldest first, without bodies.
    pub(crate) async fn letters(
        &self,
        destination: &str,
        occurrence: Occurrence,
    ) -> anyhow::Result<Vec<Found>> {
        self.letters_under(&self.streams.letter_subject(destination, occurrence)).await
    }

    /// The letters of all of an event's occurrences.
    pub(crate) async fn letters_of_event(
        &self,
        destination: &str,
        id: EventId,
    ) -> anyhow::Result<Vec<Found>> {
        let subject = self.streams.letter_subject(destination, id.into());
        let mut letters = self.letters_under(&subject).await?;
        letters.extend(self.letters_under(&format!("{subject}.*")).await?);
        Ok(letters)
    }

    async fn letters_under(&self, subject: &str) -> anyhow::Result<Vec<Found>> {
        let mut letters = Vec::new();
        self.step_through(Stream::Dead, subject, u64::MAX, |letter| letters.push(letter)).await?;
        Ok(letters)
    }

    /// Visits part of Events or Dead, oldest first and without bodies. Gives how many it read.
    pub(crate) async fn each_header(
        &self,
        stream: Stream,
        subjects: &[String],
        range: Range<u64>,
        mut visit: impl FnMut(Found),
    ) -> anyhow::Result<u64> {
        if range.is_empty() {
            return Ok(0);
        }
        let mut scan = self.streams.scan(stream, subjects.to_vec(), range.start).await?;
        let mut read = 0;
        loop {
            let page = scan.page_through(range.end - 1).await?;
            if page.is_empty() {
                return Ok(read);
            }
            read += page.len() as u64;
            for Scanned { sequence, subject, message, .. } in page {
                Found::new(stream, sequence, subject, message)?.map(&mut visit);
            }
        }
    }

    pub(crate) async fn delete(&self, found: &Found) -> anyhow::Result<()> {
        self.streams.delete(found.stream, found.sequence).await
    }

    pub(crate) async fn sequences(&self, stream: Stream) -> anyhow::Result<Range<u64>> {
        let stream = self.streams.get(stream).await?;
        let state = &stream.cached_info().state;
        Ok(state.first_sequence.max(1)..state.last_sequence + 1)
    }

    /// The part of Events in which the filter's times can lie.
    pub(crate) async fn sequences_within(
        &self,
        filter: &EventSelection,
    ) -> anyhow::Result<Range<u64>> {
        let Range { mut start, mut end } = self.sequences(Stream::Events).await?;
        // NATS counts time in 64 bits of nanoseconds.
        let known = |time: Timestamp| time.clamp(Timestamp::UNIX_EPOCH, FAR_OFF);
        if let Some(since) = filter.since {
            start = self
                .streams
                .first_since(Stream::Events, known(since) - CLOCK_SKEW)
                .await?
                .unwrap_or(end);
        }
        if let Some(until) = filter.until {
            end = self
                .streams
                .first_since(Stream::Events, known(until) + CLOCK_SKEW)
                .await?
                .unwrap_or(end);
        }
        Ok(start..end)
    }
}
