// Tone mapping from PQ or HLG to SDR. hdr.py is the CPU version, and has the constants.

#if IS_HDR

vec3 decode_to_nits(vec3 signal) {
#if IS_PQ
    vec3 power = pow(signal, vec3(1.0 / 78.84375));
    vec3 ratio = max(power - 0.8359375, 1e-9) / (18.8515625 - 18.6875 * power);
    return 10000.0 * pow(ratio, vec3(1.0 / 0.1593017578125));
#else
    vec3 upper = (exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12.0;
    vec3 scene = mix(signal * signal / 3.0, upper, step(0.5, signal));
    return 1000.0 * scene * pow(dot(scene, vec3(0.2627, 0.678, 0.0593)), 0.2);
#endif
}

vec3 tone_map(vec3 signal) {
    // pow is undefined at 0 on some drivers.
    vec3 linear = max(mat3(NITS_TO_BT709) * decode_to_nits(clamp(signal, 1e-6, 1.0)), 1e-9);
    float peak = max(max(linear.r, linear.g), max(linear.b, KNEE));
    float compressed = 1.0 - (1.0 - KNEE) * (1.0 - KNEE) / (peak + 1.0 - 2.0 * KNEE);
    return pow(linear * (compressed / peak), vec3(1.0 / 2.4));
}

#else

#define tone_map(signal) (signal)

#endif
