AllCops:
  TargetRubyVersion: 3.1
  NewCops: disable
  SuggestExtensions: false

Style/StringLiterals:
  EnforcedStyle: double_quotes

Style/StringLiteralsInInterpolation:
  EnforcedStyle: double_quotes

# The signatures in sig/ describe the models, and a test's name describes it.
Style/Documentation:
  Exclude: [lib/setline/models.rb, test/*]

Metrics:
  Exclude: [lib/setline/models.rb, test/*]

Metrics/ParameterLists:
  CountKeywordArgs: false
