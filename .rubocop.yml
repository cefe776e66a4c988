AllCops:
  TargetRubyVersion: 3.1
  NewCops: disable
  SuggestExtensions: false
  Exclude: [".cross/**/*", ".rubies/**/*", "demo/**/*", "node_modules/**/*", "pkg/**/*", "target/**/*"]

Metrics:
  Enabled: false

Style/StringLiterals:
  EnforcedStyle: double_quotes

Style/StringLiteralsInInterpolation:
  EnforcedStyle: double_quotes

# Samples and workloads allocate their string literals on purpose.
Style/FrozenStringLiteralComment:
  Exclude: ["samples/**/*", "bench/workloads/*", "tests/**/*"]
