//! Speaks to oci registries, cloud logins and key services, over an http client that it is given.
