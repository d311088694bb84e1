"""Compares the GPU's arithmetic with the CPU's. Needs two devices."""

import copy
import ctypes
import threading

import torch
from torch import nn
from torch.nn import functional


def outputs_and_gradients(module, inputs):
    inputs = inputs.clone().requires_grad_()
    output = module(inputs)
    output = output[0] if isinstance(output, tuple) else output
    assert output.device == inputs.device
    output.square().sum().backward()
    return [output, inputs.grad, *(p.grad for p in module.parameters()), *module.buffers()]


def compare(name, module, *shape, device="cuda"):
    inputs = torch.randn(shape)
    actual = outputs_and_gradients(copy.deepcopy(module).to(device), inputs.to(device))
    assert all(tensor.is_cuda for tensor in actual)
    torch.testing.assert_close(actual, outputs_and_gradients(module, inputs), check_device=False)
    print("agrees:", name)


def modules():
    mlp = nn.Sequential(nn.Linear(4, 8), nn.LayerNorm(8), nn.GELU(), nn.Linear(8, 3), nn.Softmax(1))
    compare("mlp", mlp, 5, 4)
    convolution = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2))
    compare("convolution", convolution, 2, 3, 8, 8)
    compare("transposed convolution", nn.ConvTranspose1d(3, 2, 3), 2, 3, 8)
    for recurrent in (nn.LSTM, nn.GRU, nn.RNN):
        compare(recurrent.__name__, recurrent(4, 6, 2), 5, 2, 4)
    for cell in (nn.LSTMCell, nn.GRUCell):
        compare(cell.__name__, cell(4, 6), 2, 4)
    compare("attention", nn.TransformerEncoderLayer(8, 2, 16, dropout=0.0), 5, 2, 8)


def operators():
    def run(device):
        x = torch.arange(12.0, device=device).reshape(3, 4)
        y = x.t().clone()
        y[y > 6] = -1
        y[0, torch.tensor([0, 2])] += 0.5
        z = torch.complex(x, x + 1)
        return [
            y, x.half() * 2, x.long() // 5, x.cumsum(1), x.flip(0).sort(0).values, x.nonzero(),
            torch.cat([x, x]), x.gather(1, x.argmax(1, keepdim=True)), x.unique(), x @ x.t(),
            False | (x > 3), x.long() & 6, x % 2.5, 2**x, x * torch.tensor(3.0),
            torch.where(x > 3, x, 0), z.conj() @ z.t(),
            functional.one_hot(x.long()), torch.tril_indices(3, 3, device=device),
            torch.tensor(x.sum().item(), device=device),
        ]  # fmt: skip

    torch.testing.assert_close(run("cuda"), run("cpu"), check_device=False)
    print("agrees: operators")


def outputs_that_resize():
    x = torch.arange(6.0, device="cuda")
    total, values, indices = (torch.empty(0, device="cuda", dtype=t) for t in (None, None, int))
    assert torch.add(x, 1, out=total) is total
    torch.topk(x, 2, out=(values, indices))
    assert (total.tolist(), values.tolist(), indices.tolist()) == (
        [1, 2, 3, 4, 5, 6],
        [5, 4],
        [5, 4],
    )
    torch.mul(x[:3], 2, out=total[::2])
    assert total.tolist() == [0, 2, 2, 4, 4, 6]
    print("agrees: out")


def optimiser():
    def train(device):
        weight = torch.zeros(3, device=device, requires_grad=True)
        adam = torch.optim.Adam([weight], lr=0.1)
        for _ in range(20):
            adam.zero_grad()
            (weight - torch.arange(3, device=device)).square().sum().backward()
            nn.utils.clip_grad_norm_([weight], 1.0)
            adam.step()
        return weight

    torch.testing.assert_close(train("cuda"), train("cpu"), check_device=False)
    print("agrees: adam")


def generators():
    def draw(**how):
        return torch.randn(1000, device="cuda", **how)

    cpu_state = torch.get_rng_state()
    torch.cuda.manual_seed(1)
    first, state, second = draw(), torch.cuda.get_rng_state(), draw()
    torch.cuda.manual_seed(1)
    assert torch.equal(draw(), first) and not torch.equal(first, second)
    draw()
    torch.cuda.set_rng_state(state)
    assert torch.equal(draw(), second)
    own = [draw(generator=torch.Generator("cuda").manual_seed(seed)) for seed in (5, 5, 6)]
    assert torch.equal(own[0], own[1]) and not torch.equal(own[0], own[2])
    assert abs(first.mean()) < 0.2 and abs(first.std() - 1) < 0.2
    assert 350 < functional.dropout(torch.ones(1000, device="cuda")).count_nonzero() < 650
    assert torch.equal(torch.get_rng_state(), cpu_state)
    print("agrees: generators")


def new_thread():
    thread = threading.Thread(target=compare, args=("thread", nn.Linear(3, 3), 2, 3))
    thread.start()
    thread.join()


def several_devices():
    compare("second device", nn.Linear(3, 3), 2, 3, device="cuda:1")
    first = torch.ones(2, device="cuda:0")
    assert (first.to("cuda:1") * 2).tolist() == [2, 2]
    for other in ("cuda:1", "cpu"):
        try:
            first + torch.ones(2, device=other)
        except RuntimeError as error:
            print("refused:", error)


def memory():
    nvml, handle = ctypes.CDLL("libnvidia-ml.so.1"), ctypes.c_void_p()
    total_free_used = (ctypes.c_ulonglong * 3)()
    assert nvml.nvmlInit_v2() == nvml.nvmlDeviceGetHandleByIndex_v2(0, ctypes.byref(handle)) == 0
    free, total = torch.cuda.mem_get_info(0)
    held = torch.empty(2**30, dtype=torch.uint8, device="cuda")
    assert nvml.nvmlDeviceGetMemoryInfo(handle, total_free_used) == 0
    assert total_free_used[:2] == [total, free - held.numel()]
    assert torch.ones(2).pin_memory().is_pinned() and not torch.ones(2).is_pinned()
    try:
        torch.empty(free, dtype=torch.uint8, device="cuda")
    except torch.cuda.OutOfMemoryError:
        print("agrees: memory")


assert torch.cuda.device_count() == 2 and not torch.cuda.is_initialized()
for check in (
    modules, operators, outputs_that_resize, optimiser, generators, new_thread, several_devices,
    memory,
):  # fmt: skip
    check()
