package guardrun;

import java.io.ByteArrayOutputStream;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;

/**
 * Puts a hook around a method, by renaming it and adding one that calls both.
 *
 * <p>No instruction moves, and the new method has no branch. So this needs no library, and suits any version.
 */
final class ClassFile {
    private static final int PRIVATE = 0x2, STATIC = 0x8, SYNTHETIC = 0x1000, VISIBILITY = 0x7;
    private static final int TEXT = 1, CLASS = 7, METHOD = 10, NAME_AND_TYPE = 12;
    private static final int NULL = 0x01, ILOAD = 0x15, ALOAD = 0x19, SWAP = 0x5f, ARETURN = 0xb0, RETURN = 0xb1;
    private static final int INVOKESPECIAL = 0xb7, INVOKESTATIC = 0xb8, CHECKCAST = 0xc0;
    // The size of a constant, by its tag.
    private static final int[] SIZES = {0, 0, 0, 4, 4, 8, 8, 2, 2, 4, 4, 4, 4, 0, 0, 3, 2, 4, 4, 2, 2};
    private static final String HOOK = "(Ljava/lang/Object;Ljava/lang/Object;)Ljava/lang/Object;";

    private final ByteBuffer file;
    private final String[] texts;
    private final List<Integer> methods = new ArrayList<>();
    private final Bytes newConstants = new Bytes(), newMethods = new Bytes();
    private final int constantsEnd, methodsStart, methodsEnd;
    private int constantCount, methodCount;

    ClassFile(byte[] code) {
        file = ByteBuffer.wrap(code.clone());
        constantCount = file.getChar(8);
        texts = new String[constantCount];
        int at = 10;
        for (int index = 1; index < constantCount; index++) {
            int tag = file.get(at++), size = tag == TEXT ? 2 + file.getChar(at) : SIZES[tag];
            if (tag == TEXT) texts[index] = new String(code, at + 2, size - 2, StandardCharsets.ISO_8859_1);
            else if (size == 8) index++;
            at += size;
        }
        constantsEnd = at;
        methodsStart = afterMembers(at + 8 + 2 * file.getChar(at + 6), new ArrayList<>());
        methodsEnd = afterMembers(methodsStart, methods);
        methodCount = methods.size();
    }

    private int afterMembers(int start, List<Integer> found) {
        int at = start + 2;
        for (int count = file.getChar(start); count > 0; count--) {
            found.add(at);
            int attributes = file.getChar(at + 6);
            for (at += 8; attributes > 0; attributes--) at += 6 + file.getInt(at + 2);
        }
        return at;
    }

    /** Passes the result or the first argument through `Object name(Object self, Object value)` of `hooks`. */
    void wrap(String name, boolean takesResult, String hooks) {
        for (int at : methods) {
            int access = file.getChar(at), nameIndex = file.getChar(at + 2), typeIndex = file.getChar(at + 4);
            if (nameIndex >= texts.length || !name.equals(texts[nameIndex])) continue;
            int renamed = text(name + "$guardrun"), self = file.getChar(constantsEnd + 2);
            file.putChar(at, (char) (access & ~VISIBILITY | PRIVATE | SYNTHETIC)).putChar(at + 2, (char) renamed);
            int original = constant(METHOD, self, constant(NAME_AND_TYPE, renamed, typeIndex));
            int hook = constant(METHOD, constant(CLASS, text(hooks)), constant(NAME_AND_TYPE, text(name), text(HOOK)));
            byte[] code = calling(original, hook, texts[typeIndex], (access & STATIC) != 0, takesResult);
            newMethods.shorts(access, nameIndex, typeIndex, 1, text("Code"), 0, 12 + code.length, 16, 16, 0, code.length);
            newMethods.write(code, 0, code.length);
            newMethods.shorts(0, 0);
            methodCount++;
        }
    }

    /** The hooked methods take objects, arrays and booleans, and return an object or nothing. */
    private byte[] calling(int original, int hook, String type, boolean isStatic, boolean takesResult) {
        Bytes code = new Bytes();
        int slot = 0, end = type.indexOf(')');
        if (!isStatic) code.bytes(ALOAD, slot++);
        for (int at = 1; at < end; ) {
            int next = type.charAt(at) == 'Z' ? at + 1 : type.indexOf(';', at) + 1;
            code.bytes(next == at + 1 ? ILOAD : ALOAD, slot++);
            if (at == 1 && !takesResult) passThrough(code, hook, type.substring(at, next), isStatic);
            at = next;
        }
        code.bytes(isStatic ? INVOKESTATIC : INVOKESPECIAL).shorts(original);
        if (takesResult) passThrough(code, hook, type.substring(end + 1), isStatic);
        return code.bytes(type.endsWith(")V") ? RETURN : ARETURN).toByteArray();
    }

    private void passThrough(Bytes code, int hook, String type, boolean isStatic) {
        if (isStatic) code.bytes(NULL);
        else code.bytes(ALOAD, 0);
        int kind = constant(CLASS, text(type.startsWith("L") ? type.substring(1, type.length() - 1) : type));
        code.bytes(SWAP, INVOKESTATIC).shorts(hook).bytes(CHECKCAST).shorts(kind);
    }

    private int text(String text) {
        newConstants.bytes(TEXT).shorts(text.length()).write(text.getBytes(StandardCharsets.ISO_8859_1), 0, text.length());
        return constantCount++;
    }

    private int constant(int tag, int... parts) {
        newConstants.bytes(tag).shorts(parts);
        return constantCount++;
    }

    byte[] bytes() {
        byte[] old = file.putChar(8, (char) constantCount).putChar(methodsStart, (char) methodCount).array();
        Bytes whole = new Bytes();
        whole.write(old, 0, constantsEnd);
        whole.write(newConstants.toByteArray(), 0, newConstants.size());
        whole.write(old, constantsEnd, methodsEnd - constantsEnd);
        whole.write(newMethods.toByteArray(), 0, newMethods.size());
        whole.write(old, methodsEnd, old.length - methodsEnd);
        return whole.toByteArray();
    }

    private static final class Bytes extends ByteArrayOutputStream {
        Bytes bytes(int... values) {
            for (int value : values) write(value);
            return this;
        }

        Bytes shorts(int... values) {
            for (int value : values) bytes(value >> 8, value);
            return this;
        }
    }
}
