import java.lang.reflect.Field;
import org.jruby.Ruby;
import org.jruby.RubyModule;
import org.jruby.exceptions.RaiseException;
import org.jruby.runtime.Block;
import org.jruby.runtime.RubyEvent;
import org.jruby.runtime.ThreadContext;
import org.jruby.runtime.builtin.IRubyObject;

/**
 * Keeps the program's own tracing as it is without probes. JRuby reports the return of a core method only if there was
 * a hook at its call. So while ours are the only ones, the methods that start tracing run without events.
 */
final class OwnTracing implements Watcher {
    private final Field hooks = Internals.field(Ruby.class, "eventHooks");

    OwnTracing() throws NoSuchFieldException {}

    void install(Ruby runtime, Log log) throws Exception {
        RubyModule tracePoint = runtime.getClass("TracePoint");
        Internals.watch(runtime.getKernel(), this, log, "set_trace_func");
        Internals.watch(runtime.getKernel().getSingletonClass(), this, log, "set_trace_func");
        Internals.watch(tracePoint, this, log, "enable");
        Internals.watch(tracePoint.getSingletonClass(), this, log, "trace");
    }

    @Override
    public Object before(ThreadContext context, IRubyObject self, Block block) {
        // Given a block, `enable` traces that and has stopped when it returns.
        boolean tracesBlock = block.isGiven() && self.getType() == context.runtime.getClass("TracePoint");
        if (tracesBlock || !context.isEventHooksEnabled() || isTracing(context.runtime)) return null;
        context.setEventHooksEnabled(false);
        return this;
    }

    @Override
    public void after(ThreadContext context, Object before, Throwable thrown) {
        context.setEventHooksEnabled(true);
        // The `raise` probe has not heard of it yet.
        if (thrown instanceof RaiseException) context.trace(RubyEvent.RAISE, null, null);
    }

    private boolean isTracing(Ruby runtime) {
        try {
            for (Object hook : (Object[]) hooks.get(runtime)) {
                if (hook.getClass().getClassLoader() != getClass().getClassLoader()) return true;
            }
            return false;
        } catch (IllegalAccessException madeAccessible) {
            throw new AssertionError(madeAccessible);
        }
    }
}
