import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gaussianfusion.radar.spoke_assembly import with_whole_turns
from gaussianfusion.sensors.navico import OneRadar, announced_group, parse_spokes
from gaussianfusion.sensors.readings import Spokes
from gaussianfusion.sensors.udp import Datagram
from mock_sensors import navico_packets

IMAGE = np.random.default_rng(0).integers(0, 16, (2048, 1024), np.uint8) * np.uint8(17)
PACKETS = navico_packets(IMAGE, 1852)


def turns_of(numbers, packets=lambda number: PACKETS, late=lambda number: 0):
    """Of the datagrams with these numbers, which come 64 in 2 s."""
    spokes = (parse_spokes(packets(n)[n % 64], (n + 1) / 32 + late(n)) for n in numbers)
    return list(filter(None, with_whole_turns(spokes)))


def test_turns_are_whole_and_timed_by_the_least_delayed_packets():
    delays = np.random.default_rng(0).exponential(0.02, 200)
    turns = turns_of(range(30, 200), late=delays.__getitem__)
    assert [t.time for t in turns] == pytest.approx([4, 6], abs=0.03)
    assert [t.period for t in turns] == pytest.approx([2, 2], abs=0.03)
    assert all((t.image == IMAGE).all() and (t.range, t.coverage) == (1852, 1) for t in turns)


def test_lost_repeated_and_late_packets_cost_only_their_own_spokes():
    numbers = [*range(10), 11, 10, 11, *range(14, 63), 64, 63, *range(65, 129)]
    first, second = turns_of(numbers)
    lost = np.isin(np.arange(2048) // 32, [12, 13, 63])
    assert (first.image[~lost] == IMAGE[~lost]).all() and not first.image[lost].any()
    assert first.coverage == 61 / 64 and (second.image == IMAGE).all()


def test_a_damaged_bearing_ends_no_turn():
    packets = [bytearray(packet) for packet in PACKETS]
    packets[18][8 + 5 * 536 + 9] = 14
    (turn,) = turns_of(range(65), lambda number: packets)
    assert turn.coverage == 1 and turn.time == pytest.approx(2, abs=0.01)


def test_the_halves_of_two_turns_are_not_joined_across_an_outage():
    assert [round(t.time) for t in turns_of([*range(20), *range(84, 193)])] == [6]


@pytest.mark.parametrize(("before", "after"), [(1000, 4000), (4000, 1000)])
def test_a_change_of_range_leaves_each_echo_at_its_metres(before, after):
    def packets(number):
        metres, image = before if number < 32 else after, np.zeros((2048, 1024), np.uint8)
        image[:, 800 * 1024 // metres] = 255
        return navico_packets(image, metres)

    both = packets(0), packets(32)
    (turn,) = turns_of(range(64), lambda number: both[number >= 32])
    assert turn.range == after and turn.image.any(1).all()
    assert (np.nonzero(turn.image)[1] + 0.5) * after / 1024 == pytest.approx(800, abs=4)


@pytest.mark.parametrize("sense", [1, -1])
def test_sparse_spokes_are_filled_in_either_sense(sense):
    steps = np.arange(0, 2 * 8192 + 9, 9)
    bearings, cells = sense * steps * 360 / 8192 % 360, np.full((len(steps), 8), 9, np.uint8)
    spokes = Spokes(steps / 8192, bearings, np.full(len(steps), 99.0), cells, 8192)
    turns = list(filter(None, with_whole_turns([spokes], clockwise=sense > 0)))
    assert [(t.coverage, t.image.min(), round(t.time, 2)) for t in turns] == [(1, 9, 1), (1, 9, 2)]


@given(
    st.lists(st.tuples(st.integers(0, 543), st.integers(0, 255))), st.sampled_from([9, 544, 1080])
)
def test_a_damaged_packet_gives_sound_spokes_or_none(changes, length):
    packet = bytearray(PACKETS[3])
    for place, value in changes:
        packet[place] = value
    if spokes := parse_spokes(bytes(packet[:length]), 0):
        assert (spokes.bearings < 360).all() and (spokes.ranges >= 25).all()
        assert spokes.cells.shape == (len(spokes.times), 1024)


def test_a_second_radar_is_heard_only_when_the_first_is_silent():
    radar = OneRadar()
    heard = [(0, "a"), (1, "b"), (2, "a"), (4, "b"), (6, "b"), (7, "a")]
    taken = [bool(radar.spokes(Datagram(t, who, ("group", 1), PACKETS[0]))) for t, who in heard]
    assert taken == [True, False, True, False, True, False]


def test_an_announcement_can_name_only_a_multicast_group():
    start = b"\x01\xb2" + bytes(86)
    assert announced_group(start + bytes([236, 6, 9, 51, 27, 147])) == ("236.6.9.51", 7059)
    assert announced_group(start + bytes([0, 0, 0, 0, 27, 147])) is None
