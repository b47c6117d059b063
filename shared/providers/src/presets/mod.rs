//! A file per provider. To add one, write its [`Spec`] and list it here.

mod github;
pub(crate) mod hmac;
mod none;
mod stripe;

use crate::scheme::Spec;

pub(crate) static ALL: &[&Spec] = &[&github::SPEC, &stripe::SPEC, &hmac::SPEC, &none::SPEC];
