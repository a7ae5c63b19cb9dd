// Two kernels in different streams, of which the first waits for the second. It prints how many
// rounds it gave up on. With an argument it puts an event between them, as a timer would.
#include <cstdio>

__global__ void wait_for(volatile int *flag, int round, int *n_given_up)
{
    long long start = clock64();
    while (*flag < round && clock64() - start < 400000000)
        continue;
    *n_given_up += *flag < round;
}

__global__ void signal(volatile int *flag, int round)
{
    *flag = round;
}

int main(int argc, char **)
{
    const int n_streams = 40;
    cudaStream_t streams[n_streams];
    cudaEvent_t event;
    int *words;
    int n_given_up = 0;

    for (cudaStream_t &stream : streams)
        cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    cudaEventCreate(&event);
    cudaMalloc(&words, 2 * sizeof(int));
    cudaMemset(words, 0, 2 * sizeof(int));
    // Loading a kernel would wait for the one that is running.
    signal<<<1, 1>>>(words, 0);
    cudaDeviceSynchronize();

    for (int round = 1; round <= 2000 && n_given_up == 0; round++) {
        wait_for<<<1, 1, 0, streams[0]>>>(words, round, words + 1);
        if (argc > 1)
            cudaEventRecord(event, streams[0]);
        signal<<<1, 1, 0, streams[1 + round % (n_streams - 1)]>>>(words, round);
        cudaDeviceSynchronize();
        cudaMemcpy(&n_given_up, words + 1, sizeof(int), cudaMemcpyDeviceToHost);
    }
    printf("%d\n", n_given_up);
    return cudaGetLastError();
}
