# Changes none of your objects, but keeps healer's state, CRD backups and notifications going.
# `healer heal NAME` still repairs one finding by hand. To write nothing at all, use --dry-run instead.
version: 1
rules:
  ghost-node: {mode: report}
  orphaned-nodeclaim: {mode: report}
  stranded-nodeclaim: {mode: report}
  not-ready-node: {mode: report}
  missing-crd: {mode: report}
