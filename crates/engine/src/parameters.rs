//! The parameters of kernels and operators, each with its type and its default, stated once.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};

use crate::data::reading::Argument;
use crate::{Error, Json, Result, Value};

/// Each parameter's name, and its default if it has one.
pub type Signature = Vec<(&'static str, Option<Json>)>;

/// A kernel or an operator that is declared with [`parameters!`](crate::parameters!).
pub trait Parameters: Sized {
    /// Its name in the [`Registry`](crate::Registry), and in errors.
    const NAME: &'static str;

    fn signature() -> Signature;

    /// A copy without its state, in which each parameter for which `computed` has a value takes that.
    fn with_arguments(&self, computed: &dyn Fn(&str) -> Option<Value>) -> Result<Self>;
}

/// Reads a value that was computed for the parameter `name`.
#[doc(hidden)]
pub fn read_argument<T: DeserializeOwned>(name: &str, value: Value) -> Result<T> {
    T::deserialize(Argument(value))
        .map_err(|error| Error::plan(format!("bad argument: {name}: {error}")))
}

/// Gives a struct such as `Wrapper<T>(T)` the [`Parameters`] of what it wraps.
#[macro_export]
macro_rules! forward_parameters {
    ($wrapper:ident) => {
        impl<T: $crate::Parameters> $crate::Parameters for $wrapper<T> {
            const NAME: &'static str = T::NAME;

            fn signature() -> $crate::Signature {
                T::signature()
            }

            fn with_arguments(
                &self,
                computed: &dyn Fn(&str) -> Option<$crate::Value>,
            ) -> $crate::Result<Self> {
                self.0.with_arguments(computed).map(Self)
            }
        }
    };
}

/// A parameter that may be left out, which is not the same as `null`.
#[doc(hidden)]
pub struct Given<T>(pub Option<T>);

impl<T> Default for Given<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Given<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::deserialize(deserializer).map(|given| Self(Some(given)))
    }
}

/// Declares the struct of a kernel or an operator.
///
/// `new` takes the parameters that have no default, and each of the others gets a method
/// `with_NAME`. JSON may leave those out too. The fields under `state` are no parameters, and
/// start as their types' defaults.
///
/// ```
/// headrace_engine::parameters! {
///     pub struct Blur as "blur" {
///         radius: usize,
///         sigma: f64 = 1.0,
///     }
///     state {
///         weights: Vec<f32>,
///     }
/// }
///
/// assert_eq!(Blur::new(3).sigma, 1.0);
/// assert_eq!(Blur::new(3).with_sigma(2.0).sigma, 2.0);
/// let read: Blur = serde_json::from_str(r#"{"radius": 3}"#).unwrap();
/// assert_eq!((read.radius, read.sigma), (3, 1.0));
/// ```
#[macro_export]
macro_rules! parameters {
    (
        $(#[$meta:meta])*
        $visibility:vis struct $name:ident as $registered:literal {
            $($(#[$field_meta:meta])* $field:ident: $type:ty $(= $default:expr)?),* $(,)?
        }
        $(state { $($(#[$state_meta:meta])* $state:ident: $state_type:ty),* $(,)? })?
    ) => {
        $(#[$meta])*
        $visibility struct $name {
            $($(#[$field_meta])* pub $field: $type,)*
            $($($(#[$state_meta])* $state: $state_type,)*)?
        }

        $crate::parameters!(@new $name [$($($state)*)?] [] [] $($field: $type [$($default)?])*);

        impl $crate::Parameters for $name {
            const NAME: &'static str = $registered;

            fn signature() -> $crate::Signature {
                vec![$((stringify!($field), $crate::parameters!(@json $type [$($default)?]))),*]
            }

            #[allow(unused_variables)]
            fn with_arguments(
                &self,
                computed: &dyn Fn(&str) -> Option<$crate::Value>,
            ) -> $crate::Result<Self> {
                Ok(Self {
                    $($field: match computed(stringify!($field)) {
                        Some(value) => $crate::read_argument(stringify!($field), value)?,
                        None => Clone::clone(&self.$field),
                    },)*
                    $($($state: Default::default(),)*)?
                })
            }
        }

        impl<'de> ::serde::Deserialize<'de> for $name {
            fn deserialize<D: ::serde::Deserializer<'de>>(
                deserializer: D,
            ) -> ::std::result::Result<Self, D::Error> {
                #[derive(::serde::Deserialize)]
                #[serde(deny_unknown_fields)]
                struct Fields {
                    $(#[serde(default)] $field: $crate::Given<$type>,)*
                }
                let Fields { $($field),* } = ::serde::Deserialize::deserialize(deserializer)?;
                Ok(Self {
                    $($field: match $field.0 {
                        Some(given) => given,
                        None => $crate::parameters!(@absent $field [$($default)?]),
                    },)*
                    $($($state: Default::default(),)*)?
                })
            }
        }
    };
    (@json $type:ty []) => { None };
    (@json $type:ty [$default:expr]) => { $crate::to_json::<$type>($default).ok() };
    (@absent $field:ident []) => {
        return Err(::serde::de::Error::missing_field(stringify!($field)))
    };
    (@absent $field:ident [$default:expr]) => { $default };
    (@new $name:ident $state:tt [$($needed:tt)*] $optional:tt $field:ident: $type:ty [] $($rest:tt)*) => {
        $crate::parameters!(@new $name $state [$($needed)* ($field: $type)] $optional $($rest)*);
    };
    (@new $name:ident $state:tt $needed:tt [$($optional:tt)*] $field:ident: $type:ty [$default:expr] $($rest:tt)*) => {
        $crate::parameters!(@new $name $state $needed [$($optional)* ($field: $type = $default)] $($rest)*);
    };
    (@new $name:ident [$($state:ident)*] [$(($needed:ident: $needed_type:ty))*] [$(($field:ident: $type:ty = $default:expr))*]) => {
        #[allow(dead_code, clippy::new_without_default, clippy::too_many_arguments)]
        impl $name {
            /// With the default of each parameter that has one.
            pub fn new($($needed: $needed_type),*) -> Self {
                Self { $($needed,)* $($field: $default,)* $($state: Default::default(),)* }
            }

            $crate::paste! {$(
                #[doc = "With another `" $field "`."]
                #[must_use]
                pub fn [<with_ $field>](mut self, $field: $type) -> Self {
                    self.$field = $field;
                    self
                }
            )*}
        }
    };
}
