import java.util.EnumSet;
import java.util.Set;
import org.jruby.runtime.EventHook;
import org.jruby.runtime.RubyEvent;
import org.jruby.runtime.ThreadContext;
import org.jruby.runtime.builtin.IRubyObject;

/** Hands events to a listener. It is hidden and lets no overflow out of what it calls, so no backtrace shows it. */
final class Hook extends EventHook {
    private final Listener listener;
    private final RubyEvent[] events;
    private final Log log;

    Hook(Listener listener, RubyEvent[] events, Log log) {
        this.listener = listener;
        this.events = events;
        this.log = log;
    }

    /** Else JRuby warns if there is no --debug. */
    @Override
    public boolean needsDebug() {
        return false;
    }

    @Override
    public Set<RubyEvent> eventSet() {
        return EnumSet.of(events[0], events);
    }

    @Override
    public boolean isInterestedInEvent(RubyEvent event) {
        for (RubyEvent wanted : events) {
            if (wanted == event) return true;
        }
        return false;
    }

    @Override
    public void event(ThreadContext context, RubyEvent event, String file, int line, String name, IRubyObject type) {
        boolean overflows = false;
        try {
            overflows = listener.overflows(context, event);
            if (!overflows) listener.hear(context, event, file, line, name);
        } catch (StackOverflowError | OutOfMemoryError failure) {
            log.overflowed = true;
        }
        if (overflows) throw new StackOverflowError();
    }

    /** Only `event`, which is overridden, would call it. */
    @Override
    public void eventHandler(ThreadContext context, String event, String file, int line, String name,
        IRubyObject type) {}
}
