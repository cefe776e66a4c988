GC.config(rgengc_allow_full_mark: false) if GC.respond_to?(:config)
p Array.new(300_000) { |i| [i.to_s] }.size
