/* Keeps together the code of each feature that a server may never use.
 *
 * Linux loads a program's code in runs of up to 2 MB. If a feature's functions are scattered among
 * the others, they take memory although they never run. A pattern matches the mangled name of a
 * function, and one that matches nothing does no harm.
 */
SECTIONS {
  .text.images : {
    *(.text.*lintel_verify* .text.*lintel_registry* .text.*6images* .text.*sigstore* .text.*reqsign*)
    *(.text.*aws_lc* .text.*quick_xml* .text.*x509_cert* .text.*x509_ocsp* .text.*coset*)
    *libaws_lc_sys*:*(.text .text.*)
  }
  .text.commands : {
    *(.text.*3cli5apply* .text.*3cli6create* .text.*3cli6dryrun* .text.*3cli7explain* .text.*3cli6impact*)
    *(.text.*3cli7offline* .text.*3cli9preflight* .text.*3cli4test* .text.*kustomize* .text.*similar*)
    *(.text.*rayon* .text.*indicatif* .text.*clap_complete* .text.*annotate_snippets* .text.*serde_saphyr*)
  }
  .text.cluster : {
    *(.text.*kube_* .text.*k8s_openapi* .text.*jsonpath* .text.*4pest* .text.*hyper*client* .text.*rustls*client*)
    *(.text.*controllers* .text.*3k8s* .text.*webhook_config* .text.*update_requests* .text.*policy_validation*)
  }
  .text.http2 : { *(.text.*2h2* .text.*h2..* .text.*tonic* .text.*opentelemetry*) }
  .text.cel : { *(.text.*antlr* .text.*3cel* .text.*cel..*) }
  .text.configuration_policies : { *(.text.*gotemplate* .text.*3ocm* .text.*..ocm..* .text.*compliance*) }
  .text.sorting : { *(.text.*slice4sort*) }
  .text.backtraces : { *(.text.*addr2line* .text.*gimli* .text.*backtrace_rs* .text.*rustc_demangle* .text.*miniz*) }
  .text.regex : { *(.text.*regex* .text.*aho_corasick*) }
} INSERT AFTER .text;
