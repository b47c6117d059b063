//! A file per provider. To add one, write its [`Spec`] and list it here.

mod adyen;
mod basic;
mod discord;
mod github;
mod gitlab;
mod hmac;
mod hubspot;
mod linear;
mod mailgun;
mod meta;
mod none;
mod paddle;
mod paypal;
mod razorpay;
mod sendgrid;
mod shopify;
mod slack;
mod square;
mod standard_webhooks;
mod stripe;
mod token;
mod twilio;
mod woocommerce;
mod zoom;

use crate::scheme::Spec;

pub(crate) static ALL: &[&Spec] = &[
    &adyen::SPEC,
    &discord::SPEC,
    &github::SPEC,
    &gitlab::SPEC,
    &hubspot::SPEC,
    &linear::SPEC,
    &mailgun::SPEC,
    &meta::SPEC,
    &paddle::SPEC,
    &paypal::SPEC,
    &razorpay::SPEC,
    &sendgrid::SPEC,
    &shopify::SPEC,
    &slack::SPEC,
    &square::SPEC,
    &standard_webhooks::SPEC,
    &stripe::SPEC,
    &standard_webhooks::SVIX_SPEC,
    &twilio::SPEC,
    &woocommerce::SPEC,
    &zoom::SPEC,
    // For senders without a preset.
    &hmac::SPEC,
    &token::SPEC,
    &basic::SPEC,
    &none::SPEC,
];
