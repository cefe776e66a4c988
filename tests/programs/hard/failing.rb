at_exit { p $!.class, Array.new(100_000) { [] }.size }
warn "to standard error"
raise ArgumentError, "as planned"
