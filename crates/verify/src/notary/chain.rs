//! Notary's rules for a signature's certificates. The signature brings the whole chain in order,
//! so there is no path to search for.

use crate::pki::{Certificate, Purpose};

/// Checks that each certificate issued the one before it, and that one of them is trusted.
pub fn check(chain: &[Certificate], trusted: &[Certificate]) -> Result<(), String> {
    let (Some(leaf), Some(root)) = (chain.first(), chain.last()) else {
        return Err("the signature has no certificate".into());
    };
    if !chain
        .iter()
        .any(|certificate| trusted.contains(certificate))
    {
        return Err(format!(
            "the signature is not produced by a trusted signer: it is by {:?}, under {:?}",
            leaf.name, root.name
        ));
    }
    check_leaf(leaf)?;
    for (below, (issued, issuer)) in chain.iter().zip(chain.iter().skip(1)).enumerate() {
        check_issuer(issuer, below)?;
        if !issued.is_issued_by(issuer) {
            return Err(format!(
                "the certificate {:?} is not issued by {:?}",
                issued.name, issuer.name
            ));
        }
    }
    // A root is trusted for its bytes, and old ones are signed with SHA-1.
    if root.issuer != root.subject {
        return Err(format!(
            "the chain ends with {:?}, which is not a root",
            root.name
        ));
    }
    Ok(())
}

fn check_leaf(leaf: &Certificate) -> Result<(), String> {
    let may_sign = leaf
        .key_usage
        .is_some_and(|usage| usage.digital_signature() && !usage.key_cert_sign());
    let has_other_purpose = leaf
        .purposes
        .iter()
        .any(|&purpose| purpose != Purpose::CodeSigning);
    if leaf.is_authority || !may_sign || has_other_purpose {
        return Err(format!(
            "the certificate {:?} is not for code signing: it must not be a CA, must have the key \
             usage digitalSignature, and may have no extended key usage but codeSigning",
            leaf.name
        ));
    }
    Ok(())
}

/// `below` counts the intermediates between the issuer and the leaf.
fn check_issuer(issuer: &Certificate, below: usize) -> Result<(), String> {
    if !issuer.is_authority || !issuer.key_usage.is_some_and(|usage| usage.key_cert_sign()) {
        return Err(format!(
            "the certificate {:?} may not issue certificates",
            issuer.name
        ));
    }
    if issuer
        .path_length
        .is_some_and(|allowed| below > allowed as usize)
    {
        return Err(format!(
            "the chain is longer than the certificate {:?} allows",
            issuer.name
        ));
    }
    Ok(())
}
