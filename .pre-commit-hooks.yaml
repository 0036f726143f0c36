- id: tapecheck-scan
  name: tapecheck scan
  description: Refuses cassettes that hold a secret.
  entry: tapecheck scan
  language: python
  files: (^|/)cassettes/.*\.(json|bin)$
  # One process for all files, since a key found in one is looked for in the others.
  require_serial: true
