inherit_from: ../cases/.rubocop.yml
