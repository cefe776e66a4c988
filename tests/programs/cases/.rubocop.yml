inherit_from: ../../../.rubocop.yml

# These programs show in few lines how memory is lost: by globals, constants that change, eval and the like.
Style:
  Enabled: false

Layout/EmptyLineBetweenDefs:
  Enabled: false

Lint/SuppressedException:
  Enabled: false

Naming/MethodParameterName:
  Enabled: false

Security/Eval:
  Enabled: false
