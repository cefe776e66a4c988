GC.config(rgengc_allow_full_mark: false)
p Array.new(300_000) { |i| [i.to_s] }.size
