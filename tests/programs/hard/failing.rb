require "English"

at_exit { p $ERROR_INFO.class, Array.new(100_000) { [] }.size }
warn "to standard error"
raise ArgumentError, "as planned"
